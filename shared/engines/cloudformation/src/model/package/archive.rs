//! Zip files that are the same for the same files.

use std::io::{Cursor, Write};
use std::sync::Arc;

use stackhook_domain::model::{MAX_SOURCE_BYTES, is_lfs_pointer};
use stackhook_domain::problem::quoted;
use stackhook_domain::tree::{File, Mode};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

/// Zips `members`, whose `contents` are in the same order, with fixed times and their run bits.
pub(crate) fn zip(members: &[(String, File)], contents: &[Arc<[u8]>]) -> Result<Vec<u8>, String> {
    if members.len() != contents.len() {
        return Err(format!("{} files have {} contents", members.len(), contents.len()));
    }
    check_size(contents.iter().map(|content| content.len()).sum())?;
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for ((name, file), content) in members.iter().zip(contents) {
        let refuse = |cause: &dyn std::fmt::Display| format!("{}: {cause}", quoted(name));
        check_file(content).map_err(|cause| refuse(&cause))?;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .last_modified_time(DateTime::DEFAULT)
            .system(System::Unix)
            .unix_permissions(if file.mode == Mode::Executable { 0o755 } else { 0o644 });
        writer.start_file(name, options).map_err(|error| refuse(&error))?;
        writer.write_all(content).map_err(|error| refuse(&error))?;
    }
    let finished = writer.finish().map_err(|error| format!("cannot zip the code: {error}"))?;
    Ok(finished.into_inner())
}

/// Refuses to upload what is too large, or only stands for a file.
pub(crate) fn check_file(content: &[u8]) -> Result<(), String> {
    if is_lfs_pointer(content) {
        return Err(
            "a file to upload is a Git LFS pointer. Commit the file itself: LFS is not read."
                .to_owned(),
        );
    }
    check_size(content.len())
}

fn check_size(bytes: usize) -> Result<(), String> {
    if bytes as u64 > MAX_SOURCE_BYTES {
        return Err(format!(
            "the files to upload have {bytes} bytes, over the limit of 250 MB for one instance. \
             Name a smaller folder, or upload the code from CI."
        ));
    }
    Ok(())
}
