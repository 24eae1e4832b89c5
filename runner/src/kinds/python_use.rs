//! For `init`: whether Python code starts a tool or looks for it, as opposed to writing about it.

use regex::bytes::{Captures, Regex};

/// The patterns that recognise the use of one tool in Python source.
pub struct PythonUse {
    tool: &'static str,
    comment_or_string: Regex,
    /// Matches code that starts the tool, or looks for it on PATH.
    start: Regex,
    /// Matches a top-level function with its body, and captures its name.
    function: Regex,
}

impl PythonUse {
    pub fn new(tool: &'static str) -> Self {
        let regex = |pattern: &str| Regex::new(&format!("(?-u){pattern}")).expect("the pattern is fixed");
        let starters = "run|check_call|check_output|getoutput|getstatusoutput|Popen|popen|system|spawn[a-z]*|which|\
                        find_executable|exec[a-z]*|create_subprocess_[a-z]+";
        // A method counts only on these modules. So does `call`, which alone may be that of `unittest.mock`.
        let starter = format!(
            r"(^|[^.\w])((subprocess|sp|os|shutil|pexpect|asyncio|pty|spawn)\.({starters}|call)|{starters})"
        );
        // This matches `run(["tmux", "ls"])` and `os.system("tmux ls")`.
        let as_argument = format!(r#"{starter}\(\s*(args=)?(shlex\.split)?[\[(]?\s*f?["']{tool}["' ]"#);
        // This matches `words = ["tmux", "-L", name]` in a file that uses `subprocess`.
        let as_list = format!(r#"(?s)subprocess.*([^=!]=|return)\s*\[\s*["']{tool}["'],\s*(["']-|\*)"#);
        Self {
            tool,
            comment_or_string: regex(r#"#.*|(?s:""".*?"""|'''.*?''')|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'"#),
            start: regex(&format!("{as_argument}|{as_list}")),
            function: regex(r"(?m)^(?:async )?def (\w+)\(.*\n(?:[\s)].*\n?)*"),
        }
    }

    pub fn is_in(&self, source: &str) -> bool {
        self.start.is_match(&self.code_of(source))
    }

    /// Only the examples of a file of doctests count, since the rest is prose or the code under test.
    pub fn is_in_examples(&self, source: &str) -> bool {
        let lines = source.lines().map(str::trim_start);
        let examples =
            lines.filter_map(|line| line.strip_prefix(">>> ").or_else(|| line.strip_prefix("... ")));
        self.is_in(&examples.collect::<Vec<_>>().join("\n"))
    }

    /// Whether the tests ask for a fixture of this conftest.py that uses the tool.
    pub fn is_in_fixture_of(&self, conftest: &str, tests: &str) -> bool {
        let conftest = self.code_of(conftest);
        for function in self.function.captures_iter(&conftest) {
            if !self.start.is_match(&function[0]) {
                continue;
            }
            let name = String::from_utf8_lossy(&function[1]);
            let request = format!(r#"(?-u)(def test\w*|usefixtures)\(([^)]*[,"']\s*|\s*){name}\s*[,:)"']"#);
            if Regex::new(&request).is_ok_and(|request| request.is_match(tests.as_bytes())) {
                return true;
            }
        }
        false
    }

    /// Removes the comments, and empties each string that starts with neither the tool's name nor a `-`.
    fn code_of(&self, source: &str) -> Vec<u8> {
        let shortened = |found: &Captures| match &found[0] {
            [b'#', ..] => Vec::new(),
            [_, rest @ ..] if rest.starts_with(self.tool.as_bytes()) || rest.starts_with(b"-") => {
                found[0].to_vec()
            }
            _ => b"''".to_vec(),
        };
        self.comment_or_string.replace_all(source.as_bytes(), shortened).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_uses_what_it_starts_or_looks_for() {
        for (source, expected) in [
            ("subprocess.run(\n    [\"tmux\", \"ls\"])", true),
            ("os.system(f'tmux kill-pane -t {pane}')", true),
            ("skipif(not shutil.which('tmux'))", true),
            ("check_call(shlex.split('tmux ls'))", true),
            ("import subprocess\nwords = ['tmux', '-L', name]", true),
            ("import subprocess\nnames = ['tmux', 'screen']", false),
            ("import subprocess\nassert words == ['tmux', '-L', name]", false),
            (
                "assert {\"tmux\": 1}[\"tmux\"] == 2\nprint(\"tmux is nice\")\ntmux = 1  # run('tmux ls')",
                false,
            ),
            ("'''Does not\nrun(\"tmux ls\").'''\ncode = \"os.system('tmux ls')\"", false),
            (
                "assert fake.calls == [call(['tmux', 'ls'])]\nparser.run('tmux ls')\nshlex.split('tmux ls')",
                false,
            ),
        ] {
            assert_eq!(PythonUse::new("tmux").is_in(source), expected, "{source}");
        }
    }

    #[test]
    fn of_doctests_only_the_examples_count() {
        let tmux = PythonUse::new("tmux");
        assert!(tmux.is_in_examples("'''\n  >>> os.system('tmux ls')\n'''"));
        assert!(!tmux.is_in_examples("'''\n  >>> 1\n'''\nos.system('tmux ls')"));
    }

    #[test]
    fn a_fixture_counts_for_the_tests_that_ask_for_it() {
        let conftest =
            "def two():\n    return 2\n\n@fixture\ndef pane(\n    two,\n):\n\n    run(['tmux', 'ls'])\n";
        let tmux = PythonUse::new("tmux");
        assert!(tmux.is_in_fixture_of(conftest, "def test_a(two, pane: Pane): pass"));
        assert!(!tmux.is_in_fixture_of(conftest, "def test_a(two, fake_pane): pane = 1"));
    }
}
