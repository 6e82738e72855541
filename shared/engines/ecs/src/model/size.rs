//! A task's CPU and memory, as ECS lets them be written.

/// CPU units, from `1024` or `1 vCPU`.
pub(crate) fn cpu(text: &str) -> Option<u64> {
    amount(text, "vcpu")
}

/// MiB, from `2048` or `2 GB`.
pub(crate) fn memory(text: &str) -> Option<u64> {
    amount(text, "gb")
}

fn amount(text: &str, unit: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let Some(count) = text.strip_suffix(unit) else { return text.parse().ok() };
    let small = count.trim().parse::<f64>().ok()? * 1024.0;
    (small.fract() == 0.0 && (1.0..1e12).contains(&small)).then_some(small as u64)
}

/// For each CPU size of Fargate: the least and the most memory, and the step between, in GB.
const FARGATE: [(u64, u64, u64, u64); 7] = [
    (256, 1, 2, 1),
    (512, 1, 4, 1),
    (1024, 2, 8, 1),
    (2048, 4, 16, 1),
    (4096, 8, 30, 1),
    (8192, 16, 60, 4),
    (16384, 32, 120, 8),
];

/// Fargate's largest CPU size, and its amounts of memory in MiB, which have no even step.
const LARGEST: (u64, [u64; 3]) = (32768, [60 * 1024, 120 * 1024, 244 * 1024]);

/// What Fargate offers instead, if it does not offer this pair.
pub(super) fn instead_on_fargate(cpu: u64, memory: u64) -> Option<String> {
    let (largest, amounts @ [low, middle, high]) = LARGEST;
    if cpu == largest {
        let help = format!("Set `memory` to {low}, {middle} or {high}.");
        return (!amounts.contains(&memory)).then_some(help);
    }
    let Some(&(_, least, most, step)) = FARGATE.iter().find(|size| size.0 == cpu) else {
        let sizes = FARGATE.map(|size| size.0.to_string()).join(", ");
        return Some(format!("Set `cpu` to one of {sizes}, {largest}."));
    };
    let (least, most, step) = (least * 1024, most * 1024, step * 1024);
    let fits = (least..=most).contains(&memory) && memory.is_multiple_of(step);
    match cpu {
        _ if fits => None,
        256 => (memory != 512).then(|| "Set `memory` to 512, 1024 or 2048.".to_owned()),
        _ => Some(format!("Set `memory` to {least} to {most}, in steps of {step}.")),
    }
}
