//! What the functions share: settings, logs, the clock and the queue loop.
