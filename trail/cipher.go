package trail

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

// A sealed text is the size of its AES key, a salt, a counter, and the output of GCM.
// Each salt gives an AES key of its own, so that no count is ever used twice with one.
const (
	saltSize   = 16
	sealedHead = 1 + saltSize + 8
)

// KeyError means that sound data is encrypted with a key that is not at hand.
type KeyError struct{ Key uint32 }

func (e *KeyError) Error() string {
	return fmt.Sprintf("the trail is sound, but encrypted with a key (%08x) that the credential store does not have; use the store of the Extract that wrote it", e.Key)
}

var errAltered = errors.New("encrypted data has been altered")

// keyNumber tells secrets apart, and is never zero.
func keyNumber(secret []byte) uint32 {
	digest, _ := hkdf.Key(sha256.New, secret, nil, "trailhook key number", 4) // Only a long output can fail.
	return max(binary.BigEndian.Uint32(digest), 1)
}

// session is the cipher of one salt.
type session struct {
	cipher.AEAD
	key   uint32
	head  [1 + saltSize]byte
	count uint64
	nonce [12]byte
}

func newSession(secret []byte, head [1 + saltSize]byte) (*session, error) {
	key, err := hkdf.Key(sha256.New, secret, head[:], "trailhook trail", int(head[0]))
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCM(block)
	return &session{AEAD: aead, key: keyNumber(secret), head: head}, err
}

func newSealer(secret []byte, bits int) (*session, error) {
	head := [1 + saltSize]byte{byte(bits / 8)}
	_, _ = rand.Read(head[1:]) // It never fails.
	return newSession(secret, head)
}

func (s *session) seal(dst, plain, bound []byte) []byte {
	s.count++
	binary.BigEndian.PutUint64(s.nonce[4:], s.count)
	return s.Seal(append(append(dst, s.head[:]...), s.nonce[4:]...), s.nonce[:], plain, bound)
}

// opener keeps the session that it needed last.
type opener struct {
	secrets func() ([][]byte, error)
	last    *session
}

// open decrypts in place.
func (o *opener) open(key uint32, sealed, bound []byte) ([]byte, error) {
	if len(sealed) < sealedHead {
		return nil, errAltered
	}
	if head := [1 + saltSize]byte(sealed); o.last == nil || o.last.key != key || o.last.head != head {
		secret, err := o.find(key)
		if err != nil {
			return nil, err
		}
		if o.last, err = newSession(secret, head); err != nil {
			return nil, errAltered
		}
	}
	copy(o.last.nonce[4:], sealed[1+saltSize:sealedHead])
	plain, err := o.last.Open(sealed[sealedHead:sealedHead], o.last.nonce[:], sealed[sealedHead:], bound)
	if err != nil {
		return nil, errAltered
	}
	return plain, nil
}

func (o *opener) find(key uint32) ([]byte, error) {
	secrets, err := o.secrets()
	if err != nil {
		return nil, fmt.Errorf("the trail is encrypted, and %w", err)
	}
	for _, secret := range secrets {
		if keyNumber(secret) == key {
			return secret, nil
		}
	}
	return nil, &KeyError{Key: key}
}
