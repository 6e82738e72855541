//! What holds for any repository. All of it is seeded.

use fastrand::Rng;

use super::samples::ALL;
use super::*;
use crate::datum::{Datum, Writer};

const CASES: u64 = 300;

const JUNK: [&str; 24] = [
    "", "\n", "\r", "\t", " ", "\"", "'", "#", ": ", "- ", "[", "}", "{{", "{% ", "${{", "$", "\\",
    "/", "..", "*", "!x ", "é", "\u{2028}", "\0",
];

fn junk(random: &mut Rng) -> &'static str {
    JUNK[random.usize(..JUNK.len())]
}

/// Cuts a piece out, repeats it, or puts junk in its place.
fn damage(content: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=content.len());
    let end = content.len().min(start + random.usize(..12));
    let piece = match random.u8(..4) {
        0 => content[start..end].repeat(2),
        1 => vec![random.u8(..)],
        _ => junk(random).as_bytes().to_vec(),
    };
    content.splice(start..end, piece);
}

#[test]
fn a_damaged_repository_gets_a_valid_config_and_notes_that_say_where() {
    let cases = std::env::var("STACKHOOK_FUZZ_CASES").map_or(CASES, |it| it.parse().unwrap());
    for seed in 0..cases {
        let mut random = Rng::with_seed(seed);
        let sample = ALL[seed as usize % ALL.len()].iter();
        let mut files: Vec<_> =
            sample.map(|(path, text)| ((*path).to_owned(), text.as_bytes().to_vec())).collect();
        for _ in 0..random.usize(1..4) {
            let index = random.usize(..files.len());
            damage(&mut files[index].1, &mut random);
        }
        if random.u8(..4) == 0 {
            let folder = format!("a{}b", junk(&mut random).replace('\0', ""));
            files.iter_mut().for_each(|(path, _)| *path = format!("{folder}/{path}"));
        }

        let Adoption { config, errors, notes, .. } =
            adopt_files(&files, &environment(&[("TAG", "1")]));

        assert_eq!(errors, [], "seed {seed}:\n{config}");
        yaml::parse("stackhook.yaml", config.as_bytes()).unwrap();
        for note in notes {
            assert!(note.line > 0 && &*note.file != "stackhook.yaml", "seed {seed}: {note}");
        }
    }
}

#[test]
fn files_as_windows_saves_them_give_the_same_config() {
    for files in ALL {
        let saved = |(path, text): &(&'static str, &str)| {
            (*path, format!("\u{feff}{}", text.replace('\n', "\r\n")))
        };
        let given = environment(&[("TAG", "1")]);
        let windows = adopt_files(&files.iter().map(saved).collect::<Vec<_>>(), &given);
        assert_eq!(windows, adopt_files(files, &given));
    }
}

#[test]
fn any_text_is_read_back_as_it_was() {
    let writer = Writer { refer: &str::to_owned };
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let mut piece = || match random.u8(..4) {
            0 => random.char(..).to_string(),
            1 => ["no", "1.10", "a", "null"][random.usize(..4)].to_owned(),
            _ => junk(&mut random).to_owned(),
        };
        let text: String = (0..=seed % 4).map(|_| piece()).collect();
        let value = Datum::list([Datum::map([("k", text.as_str())]), text.as_str().into()]);

        let written = writer.member(&text, &value).join("\n");

        let escaped = text.replace("${{", "$${{");
        let read = yaml::parse("a.yaml", written.as_bytes()).unwrap();
        assert_eq!(flat(&read), format!("{{{text}: [{{k: {escaped}}}, {escaped}]}}"), "{written}");
    }
}
