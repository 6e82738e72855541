//! The console, in headless Chromium. Its own unit tests have the permutations.

mod slow_tools;
