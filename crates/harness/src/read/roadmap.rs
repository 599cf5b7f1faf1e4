//! A milestone's roadmap: its slices, as a checklist or a table, and what each depends on.

use forge_sf::{Outline, UnitId};
use itertools::Itertools;
use regex::{Captures, regex};

use super::{field, is_placeholder, item_text, label, list_items, one_line, table};

/// No slice is taken to depend on more than this many.
const MAX_DEPENDENCIES: usize = 5000;

/// The slice's id that starts a text, and the rest.
fn leading_id(text: &str) -> Option<Captures<'_>> {
    regex!(r"(?i)^[*`\[\s]*(S[0-9]+[a-z]?)(?-u:\b)[*`\]]*\s*[:：—–.-]?\s*(.*)$").captures(text)
}

pub(crate) struct Slice {
    pub id: String,
    pub title: String,
    /// What can be shown once it is done.
    pub outcome: String,
    depends: String,
}

pub(crate) struct Roadmap<'a> {
    outline: Outline<'a>,
    pub slices: Vec<Slice>,
}

impl<'a> Roadmap<'a> {
    pub fn parse(text: &'a str) -> Self {
        let entry = regex!(r"(?i)^\S+\s+\[[ x]\]|depends\s*:\s*\[");
        let outline = Outline::parse(text);
        let (ticked, plain): (Vec<_>, Vec<_>) = list_items(outline.body()).partition(|item| entry.is_match(item));
        let rows = table::rows(outline.body());
        let mut slices: Vec<_> = ticked.into_iter().filter_map(from_item).collect();
        slices.extend(rows.iter().filter(|row| row.get(&["depend", "依赖"]).is_some()).filter_map(from_row));
        if slices.is_empty() {
            slices.extend(rows.iter().filter_map(from_row).chain(plain.into_iter().filter_map(from_item)));
        }
        Self { outline, slices: slices.into_iter().unique_by(|slice| slice.id.clone()).collect() }
    }

    pub fn slice(&self, name: &str) -> Option<&Slice> {
        self.slices.iter().find(|slice| slice.id.eq_ignore_ascii_case(name))
    }

    /// The slices that `id` is declared to depend on, in the order written.
    pub fn dependencies(&self, id: &UnitId) -> Vec<UnitId> {
        let reference = regex!(
            r"(?i)(?:(M[0-9]+(?:-[a-z0-9]+)?)[/ ])?(?-u:\b)(S([0-9]+)[a-z]?)(?-u:\b)(?:\s*(?:[-–—~]|\.{2,3}|to|through)\s*S?([0-9]+))?"
        );
        let Some(slice) = id.slice().and_then(|name| self.slice(name)) else { return Vec::new() };
        let mut names = Vec::new();
        if slice.depends.to_lowercase().split_whitespace().next() == Some("all") {
            let earlier = self.slices.iter().take_while(|other| other.id != slice.id);
            names.extend(earlier.map(|other| format!("{}/{}", id.milestone(), other.id)));
        }
        for found in reference.captures_iter(&slice.depends) {
            let milestone = found.get(1).map_or(id.milestone(), |milestone| milestone.as_str());
            names.push(format!("{milestone}/{}", found[2].to_uppercase()));
            let number = |group| found.get(group)?.as_str().parse::<u32>().ok();
            if let (Some(first), Some(last)) = (number(3), number(4)) {
                let width = found[3].len();
                let rest = (first..=last).skip(1).take(MAX_DEPENDENCIES.saturating_sub(names.len()));
                names.extend(rest.map(|number| format!("{milestone}/S{number:0width$}")));
            }
        }
        let (own, ids) = (id.slice_id(), names.iter().flat_map(|name| name.parse()));
        ids.filter(|other| Some(other) != own.as_ref()).unique().collect()
    }

    /// What one slice needs of the roadmap. It holds no progress marks, so it does not change as work is done.
    pub fn excerpt(&self, name: &str) -> String {
        let outline = &self.outline;
        let title = outline.sections.first().filter(|first| first.level == 1).map(|first| format!("# {}", first.title));
        let vision = outline.find("Vision").map(|section| one_line(outline.content(section)));
        let vision = vision.or_else(|| field(outline.body(), "Vision")).filter(|vision| !is_placeholder(vision));
        let names_it =
            |title: &str| title.split(|c: char| !c.is_ascii_alphanumeric()).any(|it| it.eq_ignore_ascii_case(name));
        let sections = outline.outermost(|section| section.level > 1 && names_it(&section.title));
        let sections = sections.map(|(_, section)| outline.text[section.range.clone()].trim().to_owned());
        title.into_iter().chain(vision).chain(self.slice(name).map(described)).chain(sections).join("\n\n")
    }
}

fn described(Slice { id, title, outcome, depends }: &Slice) -> String {
    let details = [("Depends on", depends), ("After this", outcome)].into_iter().filter(|it| !is_placeholder(it.1));
    details.fold(format!("Slice {}", label(id, [title])), |text, (name, value)| format!("{text}\n{name}: {value}"))
}

fn from_item(item: &str) -> Option<Slice> {
    let declared = regex!(r"(?i)depends(?: on)?\s*:\s*(?:\[([^\]]*)\]|([^`\n]*)`)");
    let other_id = regex!(r"^\*\*([A-Z]+[0-9]+)\**:\s*(.*)$");
    let line = item_text(item.lines().next()?);
    let depends = || declared.captures(item).and_then(|found| found.get(1).or(found.get(2)));
    // Only its dependencies tell a slice such as `R01` from a requirement.
    let found = leading_id(&line).or_else(|| other_id.captures(&line).filter(|_| depends().is_some()))?;
    let quoted = item.lines().filter_map(|line| line.trim().strip_prefix('>'));
    Some(Slice {
        id: found[1].to_uppercase(),
        title: one_line(&regex!(r"(?i)\*\*|`?(?:risk|depends)\s*:.*").replace_all(&found[2], "")),
        outcome: outcome(&quoted.collect::<Vec<_>>().join(" ")),
        depends: depends().map_or_else(String::new, |depends| one_line(depends.as_str())),
    })
}

fn from_row(row: &table::Row<'_>) -> Option<Slice> {
    let found = row.cells.iter().take(2).find_map(|cell| leading_id(cell))?;
    let title = Some(&found[2]).filter(|rest| !rest.is_empty()).or(row.get(&["title", "name", "slice"]));
    Some(Slice {
        id: found[1].to_uppercase(),
        title: title.unwrap_or_default().replace("**", ""),
        outcome: outcome(row.get(&["after", "demo", "outcome"]).unwrap_or_default()),
        depends: row.get(&["depend", "依赖"]).unwrap_or_default().to_owned(),
    })
}

fn outcome(text: &str) -> String {
    one_line(text).trim_start_matches("After this: ").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependencies(roadmap: &str, slice: &str) -> Vec<String> {
        let id = format!("M001/{slice}").parse().unwrap();
        Roadmap::parse(roadmap).dependencies(&id).iter().map(|id| id.to_string().replace("M001/", "")).collect()
    }

    #[test]
    fn a_range_of_dependencies_is_expanded() {
        for range in ["S01-S04", "s01 – s04", "S01..S04", "S01, S02-04", "S01-S05"] {
            let roadmap = format!("- [ ] **S05: Join** `risk:low` `depends:[{range}]`\n");
            assert_eq!(dependencies(&roadmap, "S05"), ["S01", "S02", "S03", "S04"], "{range}");
        }
    }

    #[test]
    fn a_slice_named_in_a_title_is_no_dependency() {
        let list =
            "- [x] **S02: Store** `depends:[S01]`\n- [ ] **S03: Redo S02** `depends:[]`\n  > After this: S01 works\n";
        let table = "| ID | Slice | Depends | After this |\n|--|--|--|--|\n| S02 | Store | S01 | |\n| S03 | Redo S02 | — | S01 works |\n";
        for roadmap in [list, table] {
            assert_eq!(dependencies(roadmap, "S02"), ["S01"]);
            assert!(dependencies(roadmap, "S03").is_empty());
            assert_eq!(Roadmap::parse(roadmap).excerpt("S03"), "Slice S03: Redo S02\nAfter this: S01 works");
        }
    }

    #[test]
    fn a_slice_of_another_milestone_stays_there() {
        assert_eq!(
            dependencies("- [ ] **S03: x** `depends:[M002-ab12cd/S01, S02]`", "S03"),
            ["M002-ab12cd/S01", "S02"]
        );
    }
}
