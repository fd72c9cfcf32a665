package agent

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func verify(served *x509.Certificate, bundle string, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(bundle))
	_, err := served.Verify(x509.VerifyOptions{DNSName: "127.0.0.1", Roots: roots, CurrentTime: now})
	return err
}

func TestRotationHasNoGapEvenIfTheOperatorIsMonthsBehind(t *testing.T) {
	const day, lag = 24 * time.Hour, 100
	dir, served := t.TempDir(), map[string]bool{}
	var bundles []string
	for i := range 1000 {
		now, restarted := time.Unix(2e9, 0).Add(time.Duration(i)*day), &certificates{dir: dir}
		bundle, err := restarted.rotate(now)
		require.NoError(t, err)
		bundles = append(bundles, bundle)
		leaf := restarted.served.Load().Leaf
		served[string(leaf.Raw)] = true
		require.NoError(t, verify(leaf, bundle, now), "day %d", i)
		require.NoError(t, verify(leaf, bundles[max(i-lag, 0)], now), "day %d", i)
	}
	require.Len(t, served, 9)
}

func TestDamagedOrExpiredCertificatesAreReplaced(t *testing.T) {
	c, now := &certificates{dir: t.TempDir()}, time.Unix(2e9, 0)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "current.pem"), []byte("-----BEGIN"), 0o600))
	for _, now := range []time.Time{now, now.AddDate(3, 0, 0), now} {
		bundle, err := c.rotate(now)
		require.NoError(t, err)
		require.NoError(t, verify(c.served.Load().Leaf, bundle, now))
	}
}
