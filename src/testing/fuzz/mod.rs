//! Fuzz targets: each takes any bytes, and panics if a rule is broken. The unit tests feed them seeded
//! mutations of valid inputs, and `tests/fuzz/run` gives them to libFuzzer.

mod keeper;
mod outline;
mod ticket;
pub(crate) mod wire;

pub struct Target {
    pub name: &'static str,
    /// Says whether any of the input was understood.
    pub check: fn(&[u8]) -> bool,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "protocol", check: wire::check, seeds: wire::seeds },
    Target { name: "keeper", check: keeper::check, seeds: keeper::seeds },
    Target { name: "ticket", check: ticket::check, seeds: ticket::seeds },
    Target { name: "outline", check: outline::check, seeds: outline::seeds },
];

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
        const LARGEST_NUMBER: [u8; 10] = [255, 255, 255, 255, 255, 255, 255, 255, 255, 1];
        let start = rng.usize(..=input.len());
        let (from, end) = (rng.usize(..=other.len()), input.len());
        let (length, new) = match rng.u8(..8) {
            0 | 1 => (1, vec![rng.u8(..4)]),
            2 | 3 => (1, vec![rng.u8(..)]),
            4 => (1, LARGEST_NUMBER.into()),
            5 => (rng.usize(1..9), Vec::new()),
            6 => (0, other[from..rng.usize(from..=other.len())].into()),
            _ => (end, Vec::new()),
        };
        input.splice(start..end.min(start + length), new);
    }

    fn survives(name: &str, cases: usize) {
        let target = TARGETS.iter().find(|target| target.name == name).unwrap();
        let (seeds, mut rng, mut understood) = ((target.seeds)(), Rng::with_seed(1), 0);
        assert!(seeds.iter().all(|seed| (target.check)(seed)), "a seed is not valid");
        for _ in 0..cases {
            let mut input = rng.choice(&seeds).unwrap().clone();
            for _ in 0..rng.usize(1..4) {
                mutate(&mut input, rng.choice(&seeds).unwrap(), &mut rng);
            }
            let outcome = std::panic::catch_unwind(|| (target.check)(&input));
            understood += usize::from(outcome.unwrap_or_else(|_| panic!("the input was {input:?}")));
        }
        assert!(understood > cases / 20, "only {understood} of {cases} inputs got past the decoder");
    }

    #[test]
    fn the_protocol_decoder_survives_garbled_messages() {
        survives("protocol", 2_000);
    }

    #[test]
    fn the_keeper_survives_garbled_conversations() {
        survives("keeper", 1_000);
    }

    #[test]
    fn the_outline_decoder_survives_garbled_trees() {
        survives("outline", 10_000);
    }

    #[test]
    fn the_ticket_parser_survives_garbled_keys() {
        survives("ticket", 20_000);
    }
}
