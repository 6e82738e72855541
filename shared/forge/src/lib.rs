//! One API client per forge.
