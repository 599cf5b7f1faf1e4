//! Wording that several parts share.

pub fn plural(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn host_name() -> String {
    whoami::hostname().unwrap_or_default()
}
