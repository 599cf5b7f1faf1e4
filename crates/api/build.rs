//! Compiles the protos with protox, so that a build needs no `protoc`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const PLUGINS_FILES: [&str; 2] = ["forge/v1/plugin.proto", "forge/v1/carrying.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new("../../proto");
    println!("cargo::rerun-if-changed={}", root.display());
    let mut files =
        fs::read_dir(root.join("forge/v1"))?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let descriptors = protox::compile(files, [root])?;
    let encoded = prost::Message::encode_to_vec(&descriptors);
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), encoded)?;
    // What plugins send as JSON.
    let of_plugins = descriptors.file.iter().filter(|file| PLUGINS_FILES.contains(&file.name()));
    let read = of_plugins.flat_map(|file| &file.message_type).map(|message| message.name());
    let readable = |builder: tonic_prost_build::Builder, name: &str| {
        builder.type_attribute(format!(".forge.v1.{name}"), "#[derive(serde::Deserialize)] #[serde(default)]")
    };
    read.chain(["TokenCounts", "Scope"])
        .fold(tonic_prost_build::configure(), readable)
        .type_attribute(".", "#[derive(serde::Serialize)]")
        .field_attribute("document", "#[serde(skip)]")
        // With the names that an anchor's file uses.
        .type_attribute(".forge.v1.Anchor", r#"#[serde(rename_all = "camelCase")]"#)
        .btree_map(".")
        .build_transport(false)
        .compile_fds(descriptors)?;
    Ok(())
}
