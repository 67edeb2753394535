//! Adds and removes servers, keeping the rest of a file as it was.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;

use super::{KEY, Problem, Server, syntax};

/// Adds a server to a file, which is made if missing. A name that is taken is an error.
pub fn add_server(path: &Path, server: &Server) -> Result<(), String> {
    edit(path, |root| {
        let root = root
            .object_value_or_create()
            .ok_or("it does not hold a JSON object")?;
        let is_null = root
            .get(KEY)
            .and_then(|servers| servers.to_serde_value())
            .is_some_and(|value| value.is_null());
        let servers = if is_null {
            Some(root.object_value_or_set(KEY))
        } else {
            root.object_value_or_create(KEY)
        };
        let servers = servers.ok_or_else(|| format!("`{KEY}` is not an object"))?;
        if servers.get(server.name()).is_some() {
            return Err(format!(
                "it already has a server `{}`; remove that first",
                server.name()
            ));
        }
        servers.append(server.name(), input(server.config()));
        Ok(true)
    })
    .map(drop)
}

/// Removes a server from a file. Returns whether it was there.
pub fn remove_server(path: &Path, name: &str) -> Result<bool, String> {
    edit(path, |root| {
        let servers = root.object_value().and_then(|root| root.object_value(KEY));
        let mut found = false;
        while let Some(entry) = servers.as_ref().and_then(|servers| servers.get(name)) {
            entry.remove();
            found = true;
        }
        Ok(found)
    })
}

fn edit(
    path: &Path,
    change: impl FnOnce(&CstRootNode) -> Result<bool, String>,
) -> Result<bool, String> {
    let fail = |cause: &dyn std::fmt::Display| format!("{} is unchanged: {cause}", path.display());
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(|error| fail(&error))?,
    };
    let body = text.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(body, &syntax()).map_err(|error| fail(&Problem::from(error)))?;
    let changed = change(&root).map_err(|cause| fail(&cause))?;
    if changed {
        let mark = &text[..text.len() - body.len()];
        replace(path, format!("{mark}{root}").as_bytes()).map_err(|error| fail(&error))?;
    }
    Ok(changed)
}

/// Writes a file whole or not at all, through a link. It keeps its mode; a new one is private, as it may hold keys.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    if let Ok(old) = fs::metadata(&path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file.persist(&path).map(drop)?)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(map) => CstInputValue::Object(
            map.iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}
