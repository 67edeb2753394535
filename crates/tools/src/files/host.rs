//! The few file operations that a step program has without a tool call.

use consort_files::Draft;
use consort_policy::Access;
use consort_protocol::HostRequest;
use serde_json::Value;

use super::edit::write;
use super::markers::{MaskedFiles, refuse_new_markers};
use crate::Workbench;

/// Each answer is journaled, so it must stay small.
const READ_BYTES: usize = 1 << 20;

impl Workbench {
    /// Carries out a program's request about a file, if `permit` allows it. Writes can be undone.
    pub fn serve(
        &self,
        request: HostRequest,
        permit: &dyn Fn(&Access) -> Result<(), String>,
    ) -> Result<Value, String> {
        let project = &self.project;
        let allowed = |typed: &str, access: fn(_) -> Access| {
            let path = self.resolve(typed)?;
            permit(&access(path.clone())).map(|()| path)
        };
        let load = |path: &std::path::Path| {
            let bytes = project.load(path).map_err(|error| error.message)?;
            bytes.ok_or_else(|| format!("{} does not exist.", project.display(path)))
        };
        match request {
            HostRequest::Now => Err("The clock is not a file.".to_owned()),
            HostRequest::Kind(typed) => {
                let found = allowed(&typed, Access::Read)?.metadata().ok();
                Ok(found
                    .map(|found| if found.is_dir() { "directory" } else { "file" })
                    .into())
            }
            HostRequest::Read(typed) => match load(&allowed(&typed, Access::Read)?)? {
                bytes if bytes.len() > READ_BYTES => {
                    Err(format!("{typed} is over the limit of 1 MiB."))
                }
                bytes => String::from_utf8(bytes)
                    .map(Value::from)
                    .map_err(|_| format!("{typed} is not UTF-8 text.")),
            },
            HostRequest::List(typed) => {
                let listing = project
                    .list_directory(&allowed(&typed, Access::Read)?, &|path| self.hides(path));
                let listing = listing.map_err(|error| error.message)?;
                let mut names = [listing.directories, listing.files].concat();
                names.sort();
                Ok(names.into())
            }
            HostRequest::Write(typed, text) => {
                let (path, _editing) = (allowed(&typed, Access::Write)?, project.turn_to_edit());
                // A program that rewrites what it has read has markers for the file's secrets, as a model has.
                let redactor = self.policy.redactor(&[]);
                let mut draft = Draft::default();
                let masked = MaskedFiles::new(
                    redactor.clone(),
                    project,
                    std::slice::from_ref(&path),
                    &mut draft,
                );
                draft
                    .rewrite(project, &path, &text)
                    .map_err(|error| error.message)?;
                let mut changes = draft.changes().to_vec();
                masked
                    .restore(&mut changes)
                    .and_then(|()| refuse_new_markers(&changes, || redactor.clone()))
                    .map_err(|error| error.to_string())?;
                write(self, &changes).map(|()| Value::Null)
            }
            HostRequest::Remove(mut typed) => {
                permit(&Access::Write(self.locate(&mut typed)?))?;
                let _editing = project.turn_to_edit();
                let (mut draft, action) = (Draft::default(), consort_files::PatchAction::Delete);
                draft
                    .patch(
                        project,
                        &[consort_files::FilePatch {
                            path: typed,
                            action,
                        }],
                    )
                    .map_err(|error| error.message)?;
                write(self, draft.changes()).map(|()| Value::Null)
            }
        }
    }
}
