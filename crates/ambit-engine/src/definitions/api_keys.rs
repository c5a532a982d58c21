//! Checks a caller against the API keys that are configured now, so that removing a key also stops its runs.

use std::borrow::Cow;

use ambit_core::{Caller, Error, ErrorCode, Identity, Issuer, KeyFingerprint, Reason, StoredCaller};

const KEY_REVOKED: Reason = Reason::new(ErrorCode::Forbidden, "key_revoked");
const KEYS_UNREADABLE: Reason = Reason::new(ErrorCode::NotReady, "keys_unreadable");

#[derive(Debug, Clone)]
pub struct ApiKey {
    pub fingerprint: KeyFingerprint,
    pub identity: Identity,
    pub may_delegate: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ApiKeys {
    pub entries: Vec<ApiKey>,
    /// Some entry could not be read, as when a command runs without the server's environment.
    pub is_incomplete: bool,
    /// The program has authenticators of its own, which may delegate too.
    pub has_other_delegates: bool,
}

impl ApiKeys {
    /// The caller, with only the roles and scopes that their key still gives, and with its present attributes.
    pub fn confirm<'a>(&self, caller: &'a Caller) -> Result<Cow<'a, Caller>, Error> {
        let issuer = Issuer::of(caller);
        let key = StoredCaller::key_of(caller);
        // Runs of release 0.1 name no key, so any key that could have signed this caller in will do.
        let is_from_a_key = match issuer {
            Issuer::ApiKey => true,
            Issuer::Delegate if key.is_some() => true,
            Issuer::Delegate => {
                !self.has_other_delegates && self.entries.iter().any(|entry| entry.may_delegate)
            }
            _ => false,
        };
        if !is_from_a_key {
            return Ok(Cow::Borrowed(caller));
        }
        let same_key = self.entries.iter().filter(|entry| key.is_none_or(|key| *key == entry.fingerprint));
        let signing_in = same_key.filter(|entry| entry.could_sign_in(caller, issuer));
        let Some(ApiKey { identity, .. }) =
            signing_in.max_by_key(|entry| entry.identity.roles.intersection(caller.roles()).count())
        else {
            return Err(self.missing());
        };
        let attributes = match issuer {
            Issuer::Delegate => caller.attributes().clone().overridden_by(&identity.attributes),
            _ => identity.attributes.clone(),
        };
        if caller.roles().is_subset(&identity.roles)
            && caller.scopes().is_subset(&identity.scopes)
            && attributes == *caller.attributes()
        {
            return Ok(Cow::Borrowed(caller));
        }
        let mut demoted = StoredCaller::of(caller);
        demoted.identity.attributes = attributes;
        demoted.identity.roles.retain(|role| identity.roles.contains(role));
        demoted.identity.scopes.retain(|scope| identity.scopes.contains(scope));
        Ok(Cow::Owned(issuer.issue_stored(demoted)))
    }

    /// Fails if this process cannot tell whether the caller's key is still valid. It must then leave their run alone.
    pub(crate) fn check_can_confirm(&self, caller: &Caller) -> Result<(), Error> {
        if self.is_incomplete { self.confirm(caller).map(drop) } else { Ok(()) }
    }

    fn missing(&self) -> Error {
        if self.is_incomplete {
            let message = "The key that asked for this cannot be checked, because `[[auth.keys]]` has a mistake or an unset variable. `ambit check` shows it.";
            return Error::new(KEYS_UNREADABLE, message);
        }
        Error::new(
            KEY_REVOKED,
            "The key that asked for this has been removed, so the call was not made. Ask again with a valid key.",
        )
    }
}

impl ApiKey {
    fn could_sign_in(&self, caller: &Caller, issuer: Issuer) -> bool {
        let is_same_tenant = self.identity.tenant.as_ref() == caller.tenant();
        if issuer == Issuer::Delegate {
            self.may_delegate && (is_same_tenant || self.identity.tenant.is_none())
        } else {
            is_same_tenant && self.identity.user == *caller.user()
        }
    }
}
