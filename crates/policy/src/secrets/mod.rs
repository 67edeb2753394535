//! Which files are secret, what values they hold, and keeping those values out of text.

mod names;
mod places;
mod redactor;
mod values;

/// No secret as a whole, but a remote's address may hold a token, which `git remote -v` prints.
pub const GIT_CONFIG: &str = ".git/config";

pub use names::{holds_secrets, is_secret_name, is_template};
pub use places::CredentialPlaces;
pub use redactor::Redactor;
pub use values::secret_pieces;
