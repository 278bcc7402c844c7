package logstore

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/retrial-ci/retrial/internal/store"
)

// These leave room within S3's limit on a key and a file system's on a name.
const (
	maxKey  = 768
	maxPart = 255
)

// checkKey returns store.ErrInvalidName unless both back ends can hold the key.
func checkKey(key string) error {
	if err := store.CheckNames(key); err != nil {
		return fmt.Errorf("log key: %w", err)
	}
	invalid := func(why string) error {
		return fmt.Errorf("log key: %w: %.80q %s", store.ErrInvalidName, key, why)
	}
	if len(key) > maxKey {
		return invalid("is too long")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return unicode.IsControl(r) || r == '\\' }) {
		return invalid("has a backslash or a control character")
	}
	for part := range strings.SplitSeq(key, "/") {
		if part == "" || part == "." || part == ".." || len(part) > maxPart {
			return invalid(`has a part that is empty, ".", ".." or too long`)
		}
	}
	return nil
}

// checkPrefix accepts the leading part of a valid key, and "" only if all is set.
func checkPrefix(prefix string, all bool) error {
	if prefix == "" && all {
		return nil
	}
	return checkKey(strings.TrimSuffix(prefix, "/"))
}
