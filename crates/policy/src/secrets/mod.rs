//! Which files are secret, what values they hold, and keeping those values out of text.

mod names;
mod redactor;
mod values;

pub use names::{holds_secrets, in_credential_folder, is_secret_name, is_template};
pub use redactor::Redactor;
pub use values::secret_pieces;
