package care

import (
	"crypto/sha256"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func writing(data []byte) func(*os.File) error {
	return func(to *os.File) error {
		_, err := to.Write(data)
		return err
	}
}

func withHash(data string) []byte {
	hash := sha256.Sum256([]byte(data))
	return append([]byte(data), hash[:]...)
}

func TestAnOlderSnapshotIsReplacedOnlyByOneThatMatchesItsHash(t *testing.T) {
	folder, good := t.TempDir(), withHash("the database")
	file := filepath.Join(folder, "a [1].db")
	require.NoError(t, os.WriteFile(file, []byte("older"), 0o644)) //nolint:gosec // The new one must not keep this mode.
	requireOnly := func(want []byte) {
		t.Helper()
		stored, err := os.ReadFile(file)
		require.NoError(t, err)
		require.Equal(t, want, stored)
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		require.Len(t, entries, 1)
	}
	for _, bad := range [][]byte{nil, withHash(""), good[:len(good)-1], append([]byte("T"), good[1:]...)} {
		require.ErrorContains(t, replaceChecked(file, 1, writing(bad)), "does not match its hash")
		requireOnly([]byte("older"))
	}
	broken := errors.New("the connection is lost")
	require.ErrorIs(t, replaceChecked(file, 1, func(*os.File) error { return broken }), broken)
	require.ErrorContains(t, replaceChecked(file, math.MaxInt64/4, writing(good)), "needs twice")
	requireOnly([]byte("older"))

	require.NoError(t, os.WriteFile(file+partialInfix+"123", []byte("from a run that was killed"), 0o600))
	require.NoError(t, replaceChecked(file, 1, func(to *os.File) error { // Another run overtakes this one.
		return errors.Join(writing(good)(to), replaceChecked(file, 1, writing(withHash("another"))))
	}))
	requireOnly(good)
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}
