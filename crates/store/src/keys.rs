//! The `keys` folder: numbered signing keys, and the secret behind keyed hashes.
//!
//! The highest number is the key that should sign. A record on a lower one, after a crash during
//! a rotation or after a restore, moves on to it.

use std::fs;
use std::path::{Path, PathBuf};

use creel_record::{Hash, PublicKey, SigningKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error::{During, Error, Result};
use crate::home::{Home, create_private_folder, restrict, unless_missing, write_atomically};

pub(crate) struct Keys {
    folder: PathBuf,
}

impl Keys {
    pub(crate) fn open(home: &Home) -> Result<Self> {
        let folder = home.keys();
        create_private_folder(&folder)?;
        Ok(Self { folder })
    }

    /// Makes whatever a new record lacks, and gives the key that it starts with.
    pub(crate) fn prepare(&self, origin: &str) -> Result<SigningKey> {
        if self.read(HASH_SECRET)?.is_none() {
            self.generate(HASH_SECRET)?;
        }
        self.newest(origin)?.map_or_else(|| self.add(origin), Ok)
    }

    pub(crate) fn add(&self, origin: &str) -> Result<SigningKey> {
        let number = self.numbers()?.last().map_or(1, |last| u64::from(*last) + 1);
        Ok(SigningKey::from_seed(origin, &self.generate(&format!("{SIGNING}{number}"))?))
    }

    pub(crate) fn newest(&self, origin: &str) -> Result<Option<SigningKey>> {
        self.numbers()?.last().map_or(Ok(None), |number| self.signing_key(origin, *number))
    }

    pub(crate) fn find(&self, public: &PublicKey) -> Result<SigningKey> {
        for number in self.numbers()?.into_iter().rev() {
            if let Some(key) = self.signing_key(public.name(), number)?.filter(|key| key.public() == public) {
                return Ok(key);
            }
        }
        Err(self.lost(&format!("the signing key for {public}")))
    }

    pub(crate) fn hasher(&self) -> Result<Hasher> {
        let mac = self.read(HASH_SECRET)?.and_then(|secret| Hmac::new_from_slice(&secret).ok());
        mac.map(Hasher).ok_or_else(|| self.lost(HASH_SECRET))
    }

    fn signing_key(&self, origin: &str, number: u32) -> Result<Option<SigningKey>> {
        Ok(self.read(&format!("{SIGNING}{number}"))?.map(|seed| SigningKey::from_seed(origin, &seed)))
    }

    fn numbers(&self) -> Result<Vec<u32>> {
        let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix(SIGNING)?.parse::<u32>().ok();
        let mut numbers = Vec::new();
        for file in fs::read_dir(&self.folder).during("list", &self.folder)? {
            numbers.extend(number(&file.during("list", &self.folder)?.path()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn read(&self, name: &str) -> Result<Option<[u8; 32]>> {
        let path = self.folder.join(name);
        restrict(&path)?;
        let Some(text) = unless_missing(fs::read(&path)).during("read", &path)? else { return Ok(None) };
        hex::FromHex::from_hex(text.trim_ascii()).map(Some).map_err(|_| self.lost(name))
    }

    fn generate(&self, name: &str) -> Result<[u8; 32]> {
        let secret = random()?;
        write_atomically(&self.folder.join(name), format!("{}\n", hex::encode(secret)).as_bytes())?;
        Ok(secret)
    }

    fn lost(&self, what: &str) -> Error {
        Error::KeyLost { folder: self.folder.clone(), what: what.to_owned() }
    }
}

/// HMAC-SHA-256 under the home's secret.
#[derive(Clone)]
pub(crate) struct Hasher(Hmac<Sha256>);

impl Hasher {
    pub(crate) fn hash(&self, purpose: &str, bytes: &[u8]) -> Hash {
        let mac = self.0.clone().chain_update((purpose.len() as u32).to_be_bytes());
        mac.chain_update(purpose).chain_update(bytes).finalize().into_bytes().into()
    }

    pub(crate) fn pseudonym(&self, session_key: &str) -> String {
        hex::encode(&self.hash("session", session_key.as_bytes())[..16])
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::Random)?;
    Ok(bytes)
}

const SIGNING: &str = "signing-";
const HASH_SECRET: &str = "hash-secret";
