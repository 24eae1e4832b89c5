//! Writes elements as XML. Their names, attributes and text come from tests, so all of it is checked and escaped.

use crate::base::text;
use crate::model::XmlElement;
use crate::report::Wording;

/// The whole file, with confidential values hidden.
pub fn document(root: &XmlElement, wording: &Wording) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n");
    write_element(&mut xml, root, wording);
    xml
}

fn write_element(xml: &mut String, element: &XmlElement, wording: &Wording) {
    let is_fit = |name: &str| is_xml_name(name) && wording.hide_in_id(name) == name;
    if !is_fit(&element.name) {
        return;
    }
    *xml += &format!("<{}", element.name);
    let is_case_or_suite = element.name.starts_with("test");
    let mut written = Vec::new();
    for (name, value) in &element.attributes {
        if !is_fit(name) || written.contains(&name) {
            continue;
        }
        written.push(name);
        let shown = match name.as_str() {
            // Other runs know a test by these, as they do by its id.
            "name" | "classname" | "file" if is_case_or_suite => wording.hide_in_id(value),
            // A number that happens to be a password would make the file invalid if it were hidden.
            "time" | "tests" | "errors" | "failures" | "skipped" if value.parse::<f64>().is_ok() => {
                value.clone()
            }
            _ => wording.hide_in_output(value),
        };
        *xml += &format!(" {name}=\"{}\"", escaped(&shown).replace('\n', "&#10;").replace('\t', "&#9;"));
    }
    if element.text.is_empty() && element.children.is_empty() {
        *xml += " />";
    } else {
        *xml += ">";
        *xml += &escaped(&wording.hide_in_output(&element.text));
        for child in &element.children {
            write_element(xml, child, wording);
        }
        *xml += &format!("</{}>", element.name);
    }
    if is_case_or_suite {
        xml.push('\n');
    }
}

fn escaped(words: &str) -> String {
    text::html(&text::plain(words))
}

/// XML allows more, but a name with a colon would need a namespace.
fn is_xml_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}
