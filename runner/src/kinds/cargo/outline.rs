//! Finds the lines of a Rust test, by following its name through the `mod` items of its target.

use std::path::{Path, PathBuf};

use super::sources;
use crate::base::paths::{relative, resolve};
use crate::kinds::places::{ModuleBody, Outline, SourceOutlines, TestPlace};
use crate::kinds::tokens::{BraceLanguage, SourceToken, closing_bracket, tokens};
use crate::model::TestLines;

/// The outline recurses, so a limit on nesting keeps it from overflowing the stack.
const DEEPEST: usize = 100;

/// `target` is the root source file of the test's target.
pub fn place_of(target: &Path, name: &str, sources: &mut SourceOutlines) -> Option<TestPlace> {
    let mut place = if name.contains(" - ") {
        place_of_doctest(target, name, sources)?
    } else {
        place_of_function(target, name, sources)?
    };
    if place.file.iter().any(|part| part == "..") {
        place.file = relative(&resolve(&sources.root.join(&place.file)), sources.root);
    }
    Some(place)
}

fn place_of_doctest(target: &Path, name: &str, sources: &SourceOutlines) -> Option<TestPlace> {
    let source = sources::of_test(sources.root, target, name)?;
    let text = sources.text_of(&source.file);
    let lines = source.line.and_then(|line| lines_of_example(&String::from_utf8_lossy(&text), line));
    Some(TestPlace { file: source.file, lines })
}

/// rustdoc's line is wrong for text that a macro brings in, so it counts only if an example opens there.
fn lines_of_example(text: &str, line: usize) -> Option<TestLines> {
    let mut lines = text.lines().skip(line.checked_sub(1)?);
    let opening = lines.next()?;
    let fence = ["````", "```", "~~~"].into_iter().find(|fence| opening.contains(fence))?;
    let last = line + 1 + lines.position(|text| text.contains(fence))?;
    Some(TestLines { line: line as u32, spans: vec![(line as u32, last as u32)] })
}

fn place_of_function(target: &Path, name: &str, sources: &mut SourceOutlines) -> Option<TestPlace> {
    let mut file = target.to_owned();
    // The files of the current module's children lie in this folder.
    let mut folder = target.parent()?.to_owned();
    // This is the path of the current module within `file`.
    let mut scope = String::new();
    let mut parts = name.split("::").peekable();
    while let Some(part) = parts.next() {
        let part = part.trim_start_matches("r#");
        let outline = sources.outline_of(&file, outline);
        let path = format!("{scope}{part}");
        let is_last = parts.peek().is_none();
        let bodies = match outline.modules.get(&path) {
            Some(bodies) if !is_last => bodies,
            // A macro such as rstest's makes a module of a function, with a test for each case.
            _ if outline.functions.contains_key(&path) => {
                return Some(TestPlace { file, lines: outline.lines_of(&path) });
            }
            _ => return None,
        };
        match &bodies[..] {
            [ModuleBody::Inline] => {
                scope = format!("{path}::");
                folder.push(part);
            }
            [ModuleBody::File(None)] => {
                folder.push(part);
                let places = [folder.with_extension("rs"), folder.join("mod.rs")];
                file = places.into_iter().find(|place| sources.root.join(place).is_file())?;
                scope.clear();
            }
            [ModuleBody::File(Some(given))] => {
                file = if scope.is_empty() { file.parent()?.join(given) } else { folder.join(given) };
                folder = file.parent()?.to_owned();
                scope.clear();
            }
            _ => return None,
        }
    }
    None
}

fn outline(source: &[u8]) -> Outline {
    let mut outline = Outline::default();
    add_items(&tokens(&String::from_utf8_lossy(source), BraceLanguage::Rust), "", 0, &mut outline);
    outline
}

/// Adds the items of one module, whose path in the file is `scope`.
fn add_items(mut tokens: &[SourceToken], scope: &str, depth: usize, outline: &mut Outline) {
    while depth < DEEPEST
        && let Some(item) = RustItem::first_of(tokens)
    {
        let (first, last) = (tokens[0].line, tokens[item.length - 1].line);
        let name_after = |keyword: &str| {
            let pair = item.head.windows(2).find(|pair| pair[0].text == keyword)?;
            Some((format!("{scope}{}", pair[1].text.trim_start_matches("r#")), pair[0].line))
        };
        if let Some((name, _)) = name_after("mod") {
            let body = match (item.body, given_path(&tokens[..item.length], &item)) {
                (Some(body), ModuleBody::File(None)) => {
                    add_items(body, &format!("{name}::"), depth + 1, outline);
                    ModuleBody::Inline
                }
                (Some(_), _) => ModuleBody::Unknown,
                (None, file) => file,
            };
            outline.modules.entry(name).or_default().push(body);
        } else if let Some((name, line)) = name_after("fn") {
            outline.add_function(name, first, line, last);
        } else if let (Some(body), Some("!")) = (item.body, item.head.last().map(|token| token.text)) {
            // A macro such as `proptest!` leaves its functions in the module where it is called.
            add_items(body, scope, depth + 1, outline);
        }
        tokens = &tokens[item.length..];
    }
}

/// What the attributes of a module say of its file.
fn given_path(tokens: &[SourceToken], item: &RustItem) -> ModuleBody {
    let attributes = &tokens[..item.attributes];
    match attributes.windows(4).find(|four| four[1].text == "path" && four[2].text == "=") {
        None => ModuleBody::File(None),
        Some([before, _, _, value]) if before.text == "[" => {
            ModuleBody::File(Some(PathBuf::from(value.text.trim_matches('"'))))
        }
        // It is under `cfg_attr`.
        Some(_) => ModuleBody::Unknown,
    }
}

struct RustItem<'t> {
    /// How many tokens its attributes have.
    attributes: usize,
    /// The tokens between the attributes and the body that are in no brackets.
    head: Vec<&'t SourceToken<'t>>,
    /// The tokens between its braces.
    body: Option<&'t [SourceToken<'t>]>,
    length: usize,
}

impl<'t> RustItem<'t> {
    /// An item ends with a `;`, or with its first block. An inner attribute is an item of its own.
    fn first_of(tokens: &'t [SourceToken<'t>]) -> Option<Self> {
        let mut item = Self { attributes: 0, head: Vec::new(), body: None, length: 0 };
        if tokens.first()?.text == "#" && tokens.get(1)?.text == "!" {
            return Some(Self { length: closing_bracket(tokens, 2)? + 1, ..item });
        }
        while tokens.get(item.attributes)?.text == "#" {
            item.attributes = closing_bracket(tokens, item.attributes + 1)? + 1;
        }
        let mut index = item.attributes;
        loop {
            let token = tokens.get(index)?;
            let end = closing_bracket(tokens, index)?;
            match token.text {
                ";" => return Some(Self { length: end + 1, ..item }),
                "{" => return Some(Self { body: Some(&tokens[index + 1..end]), length: end + 1, ..item }),
                "(" | "[" => {}
                _ => item.head.push(token),
            }
            index = end + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIBRARY: &str = r#"#![allow(unused)]
#[test]
#[should_panic]
fn top() {
    let _ = "}";
}
mod a;
#[path = "../other/x.rs"] mod moved;
#[cfg_attr(unix, path = "unix.rs")] mod system;
mod tests {
    #[rstest] #[case(1)] async fn top(#[case] n: [u8; 1]) {}
    proptest! { #[test] fn holds(n in 0..9) {} }
    #[cfg(unix)] #[test] fn twice() {}
    #[cfg(windows)] #[test] fn twice() {}
    impl S { fn made() {} }
    macro_rules! m { () => { #[test] fn made() {} } }
}
/// ```
/// one();
/// ```
fn one() {}
"#;

    #[test]
    fn a_name_leads_to_its_lines_or_to_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let test = "#[test] fn t() {}";
        for (file, text) in [
            ("src/lib.rs", LIBRARY),
            ("src/a.rs", "mod b { mod c; }"),
            ("src/a/b/c/mod.rs", test),
            ("other/x.rs", test),
            ("src/system.rs", test),
        ] {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), text).unwrap();
        }
        let mut sources = SourceOutlines::new(&root);
        for (name, expected) in [
            ("top", "src/lib.rs 4 [(2, 6)]"),
            ("tests::top::case_1", "src/lib.rs 11 [(11, 11)]"),
            ("tests::holds", "src/lib.rs 12 [(12, 12)]"),
            ("a::b::c::t", "src/a/b/c/mod.rs 1 [(1, 1)]"),
            ("moved::t", "other/x.rs 1 [(1, 1)]"),
            ("src/lib.rs - one (line 18)", "src/lib.rs 18 [(18, 20)]"),
            ("src/lib.rs - (line 3)", "src/lib.rs"),
            ("tests::twice", "src/lib.rs"),
            ("tests::made", ""),
            ("system::t", ""),
        ] {
            let found = match place_of(Path::new("src/lib.rs"), name, &mut sources) {
                Some(TestPlace { file, lines: Some(lines) }) => {
                    format!("{} {} {:?}", file.display(), lines.line, lines.spans)
                }
                Some(place) => place.file.display().to_string(),
                None => String::new(),
            };
            assert_eq!(found, expected, "{name}");
        }
    }
}
