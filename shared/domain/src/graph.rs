//! Orders the nodes of a directed graph, or finds its cycles. Nothing here recurses.

/// How many steps of a long cycle are printed.
const PRINTED_STEPS: usize = 30;

#[derive(Clone, Copy)]
enum Mark {
    Unseen,
    /// On the path being walked, at this position.
    Open(usize),
    Done {
        depth: usize,
    },
}

/// For each node, the length of its longest chain of dependencies. `edges[n]` lists what `n`
/// depends on.
///
/// Fails with cycles that share no node, each as a path that ends where it starts.
pub(crate) fn depths(edges: &[Vec<usize>]) -> Result<Vec<usize>, Vec<Vec<usize>>> {
    let mut marks = vec![Mark::Unseen; edges.len()];
    let mut cycles = Vec::new();
    for start in 0..edges.len() {
        // Each step of the path: a node, its edges still to follow, and its depth so far.
        let mut path: Vec<(usize, &[usize], usize)> = Vec::new();
        // Steps before this position may be part of a reported cycle.
        let mut reported = 0;
        let mut next = Some(start);
        loop {
            if let Some(node) = next
                && let (Some(mark), Some(onward)) = (marks.get_mut(node), edges.get(node))
            {
                match (*mark, path.last_mut()) {
                    (Mark::Unseen, _) => {
                        *mark = Mark::Open(path.len());
                        path.push((node, onward, 0));
                    }
                    (Mark::Open(position), _) if position >= reported => {
                        let steps = path.iter().skip(position).map(|(node, ..)| *node);
                        cycles.push(steps.chain([node]).collect());
                        reported = path.len();
                    }
                    (Mark::Done { depth }, Some((.., deepest))) => {
                        *deepest = (depth + 1).max(*deepest)
                    }
                    _ => {}
                }
            }
            let Some((node, onward, depth)) = path.last_mut() else { break };
            next = onward.split_off_first().copied();
            if next.is_none() {
                if let Some(mark) = marks.get_mut(*node) {
                    *mark = Mark::Done { depth: *depth };
                }
                // Seen again as done, it passes its depth on to the step before it.
                next = Some(*node);
                path.pop();
                reported = reported.min(path.len());
            }
        }
    }
    let depth = |mark| if let Mark::Done { depth } = mark { depth } else { 0 };
    if cycles.is_empty() { Ok(marks.into_iter().map(depth).collect()) } else { Err(cycles) }
}

/// A path for people: `a -> b -> a`.
pub(crate) fn arrows(path: &[&str]) -> String {
    match path.split_at_checked(PRINTED_STEPS) {
        Some((first, [left_out @ .., last])) if !left_out.is_empty() => {
            format!("{} -> ({} more) -> {last}", first.join(" -> "), left_out.len())
        }
        _ => path.join(" -> "),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_graph_is_ordered_or_has_true_cycles(
            edges in prop::collection::vec(prop::collection::vec(0..12_usize, 0..2), 12),
            more in prop::collection::vec((0..12_usize, 0..12_usize), 0..8),
        ) {
            let mut edges = edges;
            more.into_iter().for_each(|(from, to)| edges[from].push(to));
            match depths(&edges) {
                Ok(depths) => for (node, onward) in edges.iter().enumerate() {
                    let longest = onward.iter().map(|next| depths[*next] + 1).max();
                    prop_assert_eq!(depths[node], longest.unwrap_or(0));
                },
                Err(cycles) => for cycle in cycles {
                    prop_assert!(cycle.len() > 1 && cycle.first() == cycle.last());
                    prop_assert!(cycle.windows(2).all(|step| edges[step[0]].contains(&step[1])));
                },
            }
        }
    }

    #[test]
    fn a_long_chain_needs_no_stack() {
        let edges: Vec<_> = (1..100_000).map(|next| vec![next]).chain([Vec::new()]).collect();
        assert_eq!(depths(&edges).unwrap()[0], 99_999);
    }
}
