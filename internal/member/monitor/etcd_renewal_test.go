package monitor

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAgentRestartsOnlyForFilesThatAreReplacedAndRefused(t *testing.T) {
	const (
		table = "30 20 8:1 /var/lib/kubelet/pods/1/etc-hosts /etc/hosts rw - ext4 /dev/sda1 rw\n" +
			"31 20 8:1 /pki/client.crt /host/pki/client.crt ro - ext4 /dev/sda1 rw\n"
		never = time.Hour
	)
	for name, c := range map[string]struct {
		old, new   string
		refusedFor time.Duration
		want       error
	}{
		"another file was renamed over it":  {" /pki/client.crt", " /pki/client.crt//deleted", never, errRenewed},
		"its folder was moved aside":        {" /pki/", " /pki.old/", never, errRenewed},
		"the old file still works":          {" /pki/", " /pki.old/", 0, nil},
		"it is refused only for a moment":   {" /pki/", " /pki.old/", 45 * time.Second, nil},
		"the host has the same, wrong file": {"/etc-hosts", "/etc-hosts//deleted", never, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()
				start := time.Now()
				mounted := func() []string {
					if time.Since(start) == 0 {
						return mountSources(table, "/host/pki/client.crt")
					}
					return mountSources(strings.Replace(table, c.old, c.new, 1), "/host/pki/client.crt")
				}
				refused := func(context.Context) bool { return time.Since(start) < c.refusedFor }
				require.Equal(t, c.want, awaitStaleMounts(ctx, mounted, refused))
			})
		})
	}
}

func TestEtcdThatIsDownRefusesNoCertificate(t *testing.T) {
	etcd := serveWith(t, httptest.NewTLSServer, http.NotFound)
	endpoint := EtcdEndpoint{URL: etcd.URL, CAFile: "gone", CertFile: "gone", KeyFile: "gone"}
	require.True(t, endpoint.refusesCertificates(t.Context()))
	etcd.Close()
	require.False(t, endpoint.refusesCertificates(t.Context()))
}
