//! Decides which requests to herdr would change a session.
//!
//! The main socket takes a request as a line of JSON. The side socket takes binary frames: a length, and then one
//! message in the encoding of the `bincode` crate. From herdr 0.9 on, such a message can hold that same JSON.

use std::io::{self, ErrorKind, Read};

/// The methods that only read. Any method that is not listed counts as a change, so that a new one is never missed.
#[rustfmt::skip]
const QUERIES: &[&str] = &[
    "ping", "session.snapshot", "server.agent_manifests", "events.subscribe", "events.wait", "layout.export",
    "workspace.list", "workspace.get", "worktree.list", "tab.list", "tab.get", "integration.list",
    "agent.list", "agent.get", "agent.read", "agent.explain", "agent.wait",
    "pane.list", "pane.get", "pane.current", "pane.read", "pane.layout", "pane.neighbor", "pane.edges",
    "pane.process_info", "pane.wait_for_output", "pane.graphics.info",
    "pane.selection.read", "pane.link.resolve", "pane.copy_search", "pane.copy_motion",
    "plugin.list", "plugin.action.list", "plugin.log.list",
];
/// These methods are allowed too, since they only change sizes, or whether the calling client is sent the screen.
const VIEWING: &[&str] = &["pane.resize", "layout.set_split_ratio", "client_shell.surface.set"];

// A message starts with the number of its kind. herdr has promised to keep these numbers, and 0.8 uses none of them.
const KEYS_FOR_PANE: u8 = 13;
const KEYS_FOR_POPUP: u8 = 14;
const REQUEST: u8 = 15;

const LENGTH_BYTES: usize = size_of::<u32>();
/// herdr hangs up on a longer message.
const MAX_MESSAGE_BYTES: u32 = 32 << 20;

/// The method of a request, unless it is allowed. A line that is not a request counts too, with an empty method.
pub fn change_in_line(line: &[u8]) -> Option<String> {
    let request: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
    let method = request["method"].as_str().unwrap_or_default();
    let is_allowed = line.trim_ascii().is_empty() || QUERIES.contains(&method) || VIEWING.contains(&method);
    if is_allowed { None } else { Some(method.to_owned()) }
}

/// Reads one whole frame. The error is [`ErrorKind::InvalidData`] if the client does not send frames.
pub fn read_frame(mut client: impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; LENGTH_BYTES];
    client.read_exact(&mut header)?;
    let length = u32::from_le_bytes(header);
    if length > MAX_MESSAGE_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut frame = header.to_vec();
    frame.resize(LENGTH_BYTES + length as usize, 0);
    client.read_exact(&mut frame[LENGTH_BYTES..])?;
    Ok(frame)
}

/// Like [`change_in_line`], for a frame. The other kinds of message serve a client that is attached to a terminal.
pub fn change_in_frame(frame: &[u8]) -> Option<String> {
    let (kind, fields) = frame.get(LENGTH_BYTES..)?.split_first()?;
    match *kind {
        KEYS_FOR_PANE | KEYS_FOR_POPUP => Some("pane input".to_owned()),
        REQUEST => request_among(fields).map_or(Some(String::new()), change_in_line),
        _ => None,
    }
}

fn request_among(fields: &[u8]) -> Option<&[u8]> {
    let (_server_id, rest) = split_string(fields)?;
    let (request, _) = split_string(rest)?;
    Some(request)
}

/// Splits off the first string. Its length is one byte, or else a mark that says how many bytes hold the length.
fn split_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match bytes {
        [length @ ..=250, rest @ ..] => (u32::from(*length), rest),
        [251, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [252, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    rest.split_at_checked(length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_methods_are_queries() {
        for (line, expected) in [
            (r#"{"id":"x","method":"pane.list"}"#, None),
            (r#"{"method":"pane.resize"}"#, None),
            (r#"{"method":"integration.list"}"#, None),
            (r#"{"method":"pane.link.resolve"}"#, None),
            (" \r\n", None),
            (r#"{"method":"pane.link.activate"}"#, Some("pane.link.activate")),
            (r#"{"params":{"method":"ping"},"method":"pane.close"}"#, Some("pane.close")),
            (r#"{"method":"pane.list_and_close"}"#, Some("pane.list_and_close")),
            ("ping", Some("")),
        ] {
            assert_eq!(change_in_line(line.as_bytes()).as_deref(), expected, "{line}");
        }
    }

    fn frame(parts: &[&[u8]]) -> Vec<u8> {
        let message = parts.concat();
        [&(message.len() as u32).to_le_bytes()[..], &message].concat()
    }

    #[test]
    fn a_request_in_a_frame_is_judged_like_a_line() {
        let padded = |method: &str, length: usize| {
            let mut request = format!(r#"{{"method":"{method}"}}"#).into_bytes();
            request.resize(length, b' ');
            request
        };
        for (method, expected) in [("pane.close", Some("pane.close")), ("pane.copy_search", None)] {
            for (length, encoded) in [(250, &[250][..]), (300, &[251, 44, 1]), (65_537, &[252, 1, 0, 1, 0])] {
                let sent = frame(&[b"\x0f\x04boot", encoded, &padded(method, length)]);
                assert_eq!(change_in_frame(&sent).as_deref(), expected, "{method} {length}");
            }
        }
    }

    #[test]
    fn other_messages_are_judged_by_their_kind() {
        for (message, expected) in [
            (&b"\x0d\x05w9:p1\x01\x01\x01x"[..], Some("pane input")),
            (b"\x0f\x04boot\x09{}", Some("")),
            (b"\x14\x11endpoint.hello.v1\x02{}", None),
            (b"\x01\x17{\"method\":\"pane.close\"}", None),
            (b"", None),
        ] {
            assert_eq!(change_in_frame(&frame(&[message])).as_deref(), expected, "{message:?}");
        }
    }

    #[test]
    fn frames_are_read_one_at_a_time() {
        let sent = [frame(&[b"ab"]), frame(&[]), b"{\"id\"".to_vec()].concat();
        let mut client = &sent[..];
        assert_eq!(read_frame(&mut client).unwrap(), b"\x02\0\0\0ab");
        assert_eq!(read_frame(&mut client).unwrap(), b"\0\0\0\0");
        assert_eq!(read_frame(&mut client).unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(read_frame(&b"\x02\0\0\0a"[..]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}
