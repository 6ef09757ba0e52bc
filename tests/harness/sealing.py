"""Encrypts and decrypts by docs/internals/cluster.md, with none of Airlock's code."""

import base64
import hashlib
import hmac
import json
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

# Always the same, so that a stored fixture opens with it.
KEY = hashlib.sha256(b"the key of test clusters").hexdigest()
HEAD_BYTES = 21


def key_flags(workspace, *keys, name="encryption-key"):
    draft = workspace.root / f"{name}.new"
    draft.write_text("".join(f"{key}\n" for key in keys or [KEY]))
    return {"encryption_key_file": draft.rename(workspace.root / name)}


def _decrypt(key, context, sealed):
    nonce, tag, text = sealed[:12], sealed[12:28], sealed[28:]
    return AESGCM(key).decrypt(nonce, text + tag, context.encode())


class Keyring:
    def __init__(self, record, key=KEY):
        sealed = base64.b64decode(json.loads(record)["sealed"])
        plain = json.loads(_decrypt(bytes.fromhex(key), "keyring", sealed))
        self.keys = [bytes.fromhex(each) for each in plain["data"]]

    def _key_for(self, head):
        assert head[0] == 1
        return hmac.digest(self.keys[int.from_bytes(head[1:5], "big")], head, "sha256")

    def open(self, context, sealed):
        return _decrypt(self._key_for(sealed[:HEAD_BYTES]), context, sealed[HEAD_BYTES:])

    def seal(self, context, plain):
        head, nonce = b"\1\0\0\0\0" + os.urandom(16), os.urandom(12)
        encrypted = AESGCM(self._key_for(head)).encrypt(nonce, plain, context.encode())
        return head + nonce + encrypted[-16:] + encrypted[:-16]
