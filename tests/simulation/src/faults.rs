//! What goes wrong, and how often.

use fastrand::Rng;

/// The chance of each fault. The default is none at all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Faults {
    /// A call fails, before or after it takes effect.
    pub failure: f64,
    /// A function dies at a call, before or after it takes effect.
    pub death: f64,
    /// A function stands still at a call, perhaps until its time-out.
    pub stall: f64,
    /// A message or a hook is lost.
    pub loss: f64,
    /// A message or a hook arrives twice.
    pub repeat: f64,
    /// A message or a hook is overtaken by later ones.
    pub delay: f64,
    /// The index of due items lags.
    pub stale: f64,
    /// A deployment fails through no fault of its sources.
    pub mishap: f64,
    /// A deployment outlasts its operation's deadline.
    pub hang: f64,
    /// Dispatch dies just after it has taken or ended a hold.
    pub ambush: f64,
    /// For a while, no message reaches an apply that has not begun.
    pub stranding: f64,
}

impl Faults {
    /// Some kinds and not others: a rare bug shows sooner when fewer things go wrong around it.
    pub fn draw(rng: &mut Rng) -> Self {
        let mut up_to = |most: f64| if rng.bool() { most * rng.f64() } else { 0.0 };
        Self {
            failure: up_to(0.05),
            death: up_to(0.02),
            stall: up_to(0.02),
            loss: up_to(0.3),
            repeat: up_to(0.5),
            delay: up_to(0.5),
            stale: up_to(0.5),
            mishap: up_to(0.2),
            hang: up_to(0.02),
            ambush: up_to(0.5),
            stranding: up_to(0.3),
        }
    }
}
