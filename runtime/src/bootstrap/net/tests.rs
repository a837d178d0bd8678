use super::{
    Key, Purpose,
    connection::next_message,
    handshake::{self, REQUEST},
};
use crate::bootstrap::{fuzz::mutants, wire::MESSAGE_LIMIT};

#[test]
fn only_the_untouched_request_to_this_greeting_is_let_in() {
    let (key, greeting) = (Key::new(b"secret"), handshake::greeting(1).unwrap());
    let purpose = Purpose::Data { rank: 3, tag: 9 };
    let request = key.request(&greeting, purpose).unwrap();
    mutants(&[&request], |bytes| {
        let untouched = bytes.get(..REQUEST) == Some(&request);
        assert_eq!(key.verify(&greeting, bytes).ok(), untouched.then_some(purpose));
    });
    assert!(Key::new(b"Secret").verify(&greeting, &request).is_err());
    assert!(key.verify(&handshake::greeting(1).unwrap(), &request).is_err(), "a replay");
}

#[test]
fn framing_never_loses_or_invents_a_byte() {
    mutants(&[b"\x03\0\0\0abc\0\0\0\0\x01\0\0\0z"], |bytes| {
        let (mut rest, mut again) = (bytes, Vec::new());
        while let Ok(Some(message)) = next_message(&mut rest) {
            again.extend((message.len() as u32).to_le_bytes().iter().chain(message));
        }
        assert_eq!([&again, rest].concat(), bytes);
    });
    assert!(next_message(&mut &(MESSAGE_LIMIT as u32 + 1).to_le_bytes()[..]).is_err());
}
