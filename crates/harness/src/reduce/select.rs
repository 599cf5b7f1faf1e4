//! Choosing the chunks of a document that bear on a unit, by TF-IDF.

use forge_context::text::{Match, Query, Ranking, best_first};

use crate::read::chunks::Chunked;

/// How much of its section's score a chunk gets, so that the lines of one entry tend to stay together.
const SECTION_WEIGHT: f64 = 0.5;
/// A chunk that scores under this share of the best is not worth its tokens, even if there is room.
const RELEVANCE_FLOOR: f64 = 0.02;

/// The most relevant chunks that fit in `bytes`, in their order and under their headings. `None` if none is relevant.
pub fn select(text: &str, query: &Query, bytes: usize) -> Option<String> {
    let mut document = Chunked::parse(text, bytes);
    let scores = scores(&document, query);
    for chunk in best_first(&scores, scores.iter().copied().fold(0.0, f64::max) * RELEVANCE_FLOOR) {
        document.take(chunk..chunk + 1);
    }
    document.kept.contains(&true).then(|| document.render())
}

/// Each chunk's similarity to the query, with its heading, plus a share of its section's.
fn scores(document: &Chunked<'_>, query: &Query) -> Vec<f64> {
    let mut ranking = Ranking::default();
    document.outline.sections.iter().for_each(|section| ranking.add([section.title.as_str()]));
    document.chunks.iter().for_each(|chunk| ranking.add([&document.outline.text[chunk.range.clone()]]));
    let mut headings = ranking.matches(query);
    let chunks = headings.split_off(document.outline.sections.len());
    let placed = || document.chunks.iter().map(|chunk| chunk.section).zip(&chunks);
    let mut sections: Vec<(Match, f64)> = headings.iter().map(|heading| (*heading, 1.0)).collect();
    for (section, chunk) in placed().filter_map(|(section, chunk)| Some((section?, chunk))) {
        sections[section] = (sections[section].0 + *chunk, sections[section].1 + 1.0);
    }
    let score = |(section, chunk): (Option<usize>, &Match)| match section {
        Some(section) => {
            let (sum, count) = sections[section];
            (*chunk + headings[section]).cosine() + SECTION_WEIGHT * sum.cosine() / count.sqrt()
        }
        None => chunk.cosine(),
    };
    placed().map(score).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes(topics: &[&str]) -> String {
        topics.iter().enumerate().map(|(number, topic)| format!("## K{number}\n\n{topic}\n\n")).collect()
    }

    #[test]
    fn keeps_relevant_chunks_in_their_order() {
        let text = notes(&[
            "Colours come from theme.css.",
            "Retries use `RetryPolicy`.",
            "Fonts are bundled.",
            "See src/queue.rs.",
        ]);
        let kept = select(&text, &Query::default().with("Add a retry policy to queue.rs", 1.0), 1000).unwrap();
        assert_eq!(kept, "## K1\n\nRetries use `RetryPolicy`.\n\n## K3\n\nSee src/queue.rs.\n\n");
    }

    #[test]
    fn ranks_chinese() {
        let text = notes(&["界面颜色来自主题文件。", "数据库迁移必须先备份。", "字体随应用打包。"]);
        let kept = select(&text, &Query::default().with("为用户表编写数据库迁移脚本", 1.0), 60).unwrap();
        assert_eq!(kept.trim(), "## K1\n\n数据库迁移必须先备份。");
    }

    #[test]
    fn a_row_brings_its_table_head() {
        let text = "| # | Choice |\n|---|---|\n| D001 | sled |\n| D002 | tonic |\n";
        assert_eq!(
            select(text, &Query::default().with("per D002", 1.0), 50).unwrap(),
            "| # | Choice |\n|---|---|\n| D002 | tonic |\n"
        );
        assert_eq!(select(text, &Query::default().with("unrelated", 1.0), 50), None);
    }
}
