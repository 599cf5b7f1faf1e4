//! An agent's to-do list, from the calls that keep it.

use serde_json::Value;

const CLOSED: [&str; 5] = ["completed", "done", "deleted", "cancelled", "canceled"];

/// Whether a tool may keep the agent's to-do list.
pub fn keeps_list(tool: &str) -> bool {
    let tool = tool.to_lowercase();
    ["todo", "plan", "task"].iter().any(|word| tool.contains(word))
}

/// The open items of a list that is either written whole or built one task at a time, from each call's tool, input
/// and result.
pub fn to_do<'a>(calls: impl Iterator<Item = (&'a str, Value, String)>) -> Vec<String> {
    // Each item's id, text and status.
    let mut items: Vec<(String, String, String)> = Vec::new();
    for (tool, input, result) in calls {
        if let Some(list) = ["todos", "plan", "tasks"].iter().find_map(|key| input[key].as_array()) {
            items = list.iter().map(|item| (String::new(), title(item), field(&item["status"]))).collect();
        } else if tool.to_lowercase().contains("create") && !tool.starts_with("mcp_") {
            let id = result.split('#').nth(1).unwrap_or_default().chars().take_while(char::is_ascii_digit);
            items.push((id.collect(), title(&input), "pending".to_owned()));
        } else if input["status"].is_string()
            && let Some(item) = items.iter_mut().rfind(|item| item.0 == field(&input["taskId"]))
        {
            item.2 = field(&input["status"]);
        }
    }
    let open = items.into_iter().filter(|(.., status)| !CLOSED.contains(&status.as_str()));
    open.map(|(id, text, status)| format!("[{status}] {}{text}", if id.is_empty() { id } else { format!("#{id} ") }))
        .collect()
}

fn title(item: &Value) -> String {
    let named =
        ["content", "step", "subject", "title", "text"].iter().map(|key| &item[key]).find(|text| text.is_string());
    field(named.unwrap_or(item))
}

fn field(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
