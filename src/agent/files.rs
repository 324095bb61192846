//! File writes that a power cut leaves either done or undone.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use super::Error;

#[derive(Clone, Copy)]
pub enum Access {
    Public,
    Executable,
    Root,
    Group(u32),
}

/// Names the file in an I/O error.
pub fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.as_ref().to_owned(), source }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<Option<String>, Error> {
    unless_missing(fs::read_to_string(&path)).map_err(at(path))
}

pub fn read_json<T: DeserializeOwned>(path: impl AsRef<Path>) -> Result<Option<T>, Error> {
    let parsed = read(&path)?.map(|text| serde_json::from_str(&text)).transpose();
    parsed.map_err(io::Error::from).map_err(at(path))
}

/// For a file that is made again if it is empty or cut.
pub fn read_sound_json<T: DeserializeOwned>(path: &str) -> Result<Option<T>, Error> {
    let Some(bytes) = unless_missing(fs::read(path)).map_err(at(path))? else { return Ok(None) };
    match serde_json::from_slice(&bytes) {
        Err(error) if !error.is_data() => {
            tracing::warn!(path, "this file is damaged, and is made again");
            Ok(None)
        }
        parsed => parsed.map(Some).map_err(io::Error::from).map_err(at(path)),
    }
}

pub fn write_json(path: impl AsRef<Path>, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string(value).map_err(io::Error::from).map_err(at(&path))?;
    write(path, &text, Access::Root).map(drop)
}

/// Returns whether the content has changed.
pub fn write(path: impl AsRef<Path>, content: &str, access: Access) -> Result<bool, Error> {
    let path = path.as_ref();
    if fs::read(path).is_ok_and(|old| old == content.as_bytes()) {
        return Ok(false);
    }
    replace(path, content, access).map_err(at(path))?;
    Ok(true)
}

fn replace(path: &Path, content: &str, access: Access) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let draft = path.with_added_extension("draft");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(content.as_bytes())?;
    let mode = match access {
        Access::Public => 0o644,
        Access::Executable => 0o755,
        Access::Root => 0o600,
        Access::Group(group) => fchown(&file, None, Some(group)).map(|()| 0o640)?,
    };
    file.set_permissions(Permissions::from_mode(mode))?;
    file.sync_all()?;
    rename(&draft, path)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(to.parent().ok_or(io::ErrorKind::InvalidInput)?)?.sync_all()
}

pub fn remove(path: impl AsRef<Path>) -> Result<(), Error> {
    unless_missing(fs::remove_file(&path)).map(drop).map_err(at(path))
}

pub fn remove_folder(path: impl AsRef<Path>) -> Result<(), Error> {
    unless_missing(fs::remove_dir_all(&path)).map(drop).map_err(at(path))
}

/// The names in a folder, which need not exist.
pub fn list(folder: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(&folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect());
    Ok(unless_missing(names).map_err(at(folder))?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_or_cut_file_is_as_none_but_one_of_another_shape_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |content: &str| {
            fs::write(&file, content).unwrap();
            read_sound_json::<Vec<u8>>(file.path().to_str().unwrap()).ok()
        };
        assert_eq!(
            ["", "[1,", "\0\0", "[1]", "{}"].map(read),
            [Some(None), Some(None), Some(None), Some(Some(vec![1])), None]
        );
    }
}
