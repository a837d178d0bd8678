use std::{env, fs, os::unix::fs::PermissionsExt, path::PathBuf, process, sync::Barrier, thread};

use super::{
    Key, Purpose,
    connection::next_message,
    handshake::{self, REQUEST},
    key_file,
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

fn scratch(name: &str) -> PathBuf {
    let folder = env::temp_dir().join(format!("wccl-{name}-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[test]
fn ranks_that_race_get_one_private_key() {
    let home = scratch("race");
    for round in 0..10 {
        let (path, line) = (home.join(format!("{round}/wccl/secret")), Barrier::new(8));
        let load = || (line.wait(), key_file::load_from(&path).unwrap()).1;
        let keys =
            thread::scope(|scope| [(); 8].map(|()| scope.spawn(load)).map(|t| t.join().unwrap()));
        assert!(keys[0].len() == 64 && keys.iter().all(|key| *key == keys[0]));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1, "no drafts are left");
    }
    let key_of = |round| key_file::load_from(&home.join(format!("{round}/wccl/secret"))).unwrap();
    assert_ne!(key_of(0), key_of(1));
    fs::remove_dir_all(home).unwrap();
}

#[test]
fn a_key_reads_the_same_however_it_was_saved_or_the_error_says_why() {
    let home = scratch("saved");
    let path = home.join("secret");
    let saved: [&[u8]; 9] = [
        b"k1\r\n\x1a",
        b"k1\xc2\xa0\n",
        b"\xff\xfek\x001\0\xa0\0\x1a\0",
        b"k1",
        b"k1\n",
        b" k1\r\n\r\n",
        b"\xef\xbb\xbfk1\r\n",
        b"\xff\xfek\x001\0\r\0\n\0",
        b"\xfe\xff\0k\x001",
    ];
    let save = |name: &str, bytes: &[u8], mode| {
        fs::write(home.join(name), bytes).unwrap();
        fs::set_permissions(home.join(name), fs::Permissions::from_mode(mode)).unwrap();
    };
    for bytes in saved {
        save("secret", bytes, 0o600);
        assert_eq!(key_file::load_from(&path).unwrap(), b"k1");
    }
    fs::write(&path, b"\xef\xbb\xbf\r\n").unwrap();
    save("long", &[b'k'; 5000], 0o400);
    save("unmarked", b"k\x001\0", 0o600);
    save("latin", b"k1\xa0\n", 0o600);
    save("readable", b"k1", 0o640);
    save("writable", b"k1", 0o602);
    for (name, why) in [
        ("secret", "empty"),
        ("long", "longer"),
        (".", "not a file"),
        ("long/x", "directory"),
        ("unmarked", "byte-order mark"),
        ("latin", "UTF-8"),
        ("readable", "chmod 600"),
        ("writable", "chmod 600"),
    ] {
        let error = key_file::load_from(&home.join(name)).unwrap_err().to_string();
        assert!(
            [why, "WCCL_SECRET", "XDG_CONFIG_HOME", home.to_str().unwrap()]
                .iter()
                .all(|part| error.contains(part)),
            "{error}"
        );
    }
    assert_eq!(fs::read(&path).unwrap(), b"\xef\xbb\xbf\r\n", "it is not replaced");
    fs::remove_dir_all(home).unwrap();
}
