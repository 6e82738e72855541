//! Encrypts the documents that hold secrets.
//!
//! Every job of a project can reach the project's role, which reads sealed documents. Only the
//! build that a document is meant for has its key.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};

use crate::Document;

/// The key to one job's sealed documents.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// A new one.
    pub fn random() -> Result<Self, String> {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).map_err(|_| "The system gave no random numbers.")?;
        Ok(Self(key))
    }

    /// Reads what [`Key::reveal`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        Some(Self(hex::decode(text).ok()?.try_into().ok()?))
    }

    /// The key, as the value of a variable.
    pub fn reveal(&self) -> String {
        hex::encode(self.0)
    }

    /// The stored form of `document`, encrypted.
    pub fn seal<D: Document>(&self, document: &D) -> Result<Vec<u8>, String> {
        let mut bytes = document.to_bytes();
        let nonce = RandomizedNonceKey::new(&AES_256_GCM, &self.0)
            .and_then(|key| key.seal_in_place_append_tag(Aad::empty(), &mut bytes))
            .map_err(|_| format!("{} could not be sealed", D::NAME))?;
        bytes.extend(nonce.as_ref());
        Ok(bytes)
    }

    /// Reads what [`Key::seal`] made with this key.
    pub fn open<D: Document>(&self, mut sealed: Vec<u8>) -> Result<D, String> {
        let nonce = sealed.split_off(sealed.len().saturating_sub(NONCE_LEN));
        let opened = RandomizedNonceKey::new(&AES_256_GCM, &self.0).and_then(|key| {
            key.open_in_place(Nonce::try_assume_unique_for_key(&nonce)?, Aad::empty(), &mut sealed)
        });
        D::from_bytes(opened.map_err(|_| format!("{} is sealed for another build", D::NAME))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict;

    #[test]
    fn only_the_same_key_opens_a_whole_document() {
        let key = Key::random().unwrap();
        let sealed = key.seal(&Verdict::Proceed).unwrap();
        assert!(!String::from_utf8_lossy(&sealed).contains("proceed"));
        assert_eq!(Key::parse(&key.reveal()).unwrap().open(sealed.clone()), Ok(Verdict::Proceed));
        assert!(Key::random().unwrap().open::<Verdict>(sealed.clone()).is_err());
        for length in 0..sealed.len() {
            assert!(key.open::<Verdict>(sealed[..length].to_vec()).is_err());
        }
    }
}
