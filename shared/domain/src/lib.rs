//! Config, graph, digests, rules, commands, plans and reports, with no I/O.
