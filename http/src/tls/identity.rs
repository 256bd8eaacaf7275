//! How a token vouches for a server's key, so that no certificate authority is needed.
//!
//! | Token | Recognises the key by |
//! |---|---|
//! | The server's own | The *proof* in the certificate: a MAC of the key, which only a holder of that token can make |
//! | Any other | The key's *fingerprint*, with which the token ends. So its holder cannot pose as the server. |

use std::num::NonZeroU32;

use rcgen::{CertificateParams, DnType, KeyPair, PublicKeyData};
use ring::pbkdf2;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

/// A shorter token may be one that a person has made up, and so one that can be guessed.
pub const STRONG_TOKEN_BYTES: usize = 32;
/// Anyone who connects is shown the proof, and can test guesses against it at home. This makes each of them slow.
const WEAK_TOKEN_ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// The proof is a host name in the certificate, under a domain that can never exist.
pub(super) const PROOF_DOMAIN: &str = ".anagrammer.invalid";
const FINGERPRINT_MARK: char = '~';
const FINGERPRINT_DIGITS: usize = 32;
/// What comes before the 32 bytes of an Ed25519 key in PKCS #8, from RFC 8410.
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// A server's private key, as its seed. It costs nothing until it is used.
#[derive(Clone, Copy)]
pub struct ServerKey(pub [u8; 32]);

impl ServerKey {
    /// Makes a token of `secret`, with which its holder can verify this server.
    pub fn token(&self, secret: &str) -> String {
        format!("{secret}{FINGERPRINT_MARK}{}", fingerprint(&self.pair().subject_public_key_info()))
    }

    /// A self-signed certificate, with the proof for the server's own token.
    pub(super) fn certificate(&self, token: &str) -> Result<CertificateDer<'static>, rcgen::Error> {
        let pair = self.pair();
        let mut contents = CertificateParams::new([proof(token, &pair.subject_public_key_info())])?;
        contents.distinguished_name.push(DnType::CommonName, "Anagrammer");
        Ok(contents.self_signed(&pair)?.into())
    }

    pub(super) fn pkcs8(&self) -> PrivatePkcs8KeyDer<'static> {
        [PKCS8_HEAD, &self.0].concat().into()
    }

    #[expect(clippy::expect_used, reason = "any 32 bytes are an Ed25519 key")]
    fn pair(&self) -> KeyPair {
        KeyPair::from_pkcs8_der_and_sign_algo(&self.pkcs8(), &rcgen::PKCS_ED25519).expect("the key is well formed")
    }
}

/// The secret and the fingerprint of a token that [`ServerKey::token`] has made. `None` for any other.
pub fn split_token(token: &str) -> Option<(&str, &str)> {
    let is_fingerprint = |text: &str| text.len() == FINGERPRINT_DIGITS && text.bytes().all(|b| b.is_ascii_hexdigit());
    token.rsplit_once(FINGERPRINT_MARK).filter(|(_, end)| is_fingerprint(end))
}

/// Whether the token vouches for this key, which a certificate shows with this proof.
pub(super) fn vouches(token: &str, public_key: &[u8], shown_proof: &str) -> bool {
    match split_token(token) {
        Some((_, expected)) => fingerprint(public_key) == expected,
        // Hashes compare in constant time.
        None => blake3::hash(proof(token, public_key).as_bytes()) == blake3::hash(shown_proof.as_bytes()),
    }
}

fn fingerprint(public_key: &[u8]) -> String {
    blake3::hash(public_key).to_hex()[..FINGERPRINT_DIGITS].into()
}

/// The key is the salt, so guesses that were made for one server are of no use against another.
fn proof(token: &str, public_key: &[u8]) -> String {
    let rounds = if token.len() < STRONG_TOKEN_BYTES { WEAK_TOKEN_ROUNDS } else { NonZeroU32::MIN };
    let mut mac = [0; 16];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, public_key, token.as_bytes(), &mut mac);
    format!("{:032x}{PROOF_DOMAIN}", u128::from_be_bytes(mac))
}

#[test]
fn a_token_vouches_only_for_its_own_servers_key() {
    let [ours, theirs] = [ServerKey([1; 32]), ServerKey([2; 32])].map(|key| key.pair().subject_public_key_info());
    for token in ["short", &"long".repeat(16), "ends~in~a~tilde~0123"] {
        assert!(vouches(token, &ours, &proof(token, &ours)));
        assert!(!vouches(token, &theirs, &proof(token, &ours)));
        assert!(!vouches(token, &ours, &proof("another", &ours)));
    }
    // One worker cannot pose as the server to another that has the same token.
    let worker = ServerKey([1; 32]).token("worker");
    assert!(vouches(&worker, &ours, ""));
    assert!(!vouches(&worker, &theirs, &proof(&worker, &theirs)));
}
