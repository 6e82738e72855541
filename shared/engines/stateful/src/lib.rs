//! What the engines that keep a state file share: Terraform and Pulumi. No I/O.

mod entry;
mod input;
pub mod kinds;
mod outcome;
mod shown;
mod sources;
pub mod state;

pub use entry::{identifier, optional, required_dir, sanitised};
pub use input::{Input, Inputs, Rendered};
pub use outcome::{drift, output_text, stateless, uncertain};
pub use shown::{Shown, difference, differences};
pub use sources::Sources;
