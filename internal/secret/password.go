package secret

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/trailhook/trailhook/internal/diag"
)

func passwordCipher(secret []byte) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, "trailhook password", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// EncryptPassword returns one word for PASSWORD ... ENCRYPTKEY.
func (s *Store) EncryptPassword(ctx context.Context, key, password string) (string, error) {
	secret, _, err := s.NewestKey(ctx, key)
	if err != nil {
		return "", err
	}
	aead, err := passwordCipher(secret)
	if err != nil {
		return "", err
	}
	return "TH" + strings.ToUpper(hex.EncodeToString(aead.Seal(nil, nil, []byte(password), nil))), nil
}

// DecryptPassword tries every version of the key.
func (s *Store) DecryptPassword(key, word string) (string, error) {
	const remedy = "make the value anew with `trailhook encrypt-password --key %s`"
	digits, ours := strings.CutPrefix(strings.ToUpper(word), "TH")
	sealed, err := hex.DecodeString(digits)
	if err != nil || !ours {
		return "", diag.Errorf(diag.Pos{}, "the password was not encrypted by Trailhook").Fix(remedy, key)
	}
	versions, err := s.Key(key)
	if err != nil {
		return "", err
	}
	for _, secret := range versions {
		aead, err := passwordCipher(secret)
		if err != nil {
			return "", err
		} else if password, err := aead.Open(nil, nil, sealed, nil); err == nil {
			return string(password), nil
		}
	}
	return "", diag.Errorf(diag.Pos{}, "the key %s does not open the password", key).Fix(remedy, key)
}
