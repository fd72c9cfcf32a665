package monitor

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/planeguard/planeguard/internal/certificates"
	"github.com/planeguard/planeguard/internal/controller"
)

const (
	renewalPeriod = 10 * time.Second
	// renewalChecks in a row make a minute, in which whoever has deleted the files can make the new ones. A container
	// that starts while one is missing gets a folder made in its place on the host.
	renewalChecks = 6
)

var errRenewed = errors.New("etcd's certificate files have been replaced on the host, and the old ones no longer " +
	"work or will soon expire: exiting, so that the kubelet mounts the new ones")

// AwaitRenewal returns an error when the container has to be restarted, and nil when the context ends.
//
// Each of the three files is a mount of its own. That follows a file that is rewritten, but keeps the old one if
// another is renamed over it. A restart interrupts the agent's other work, so it waits until the old files are of no
// use or are warned of, and never happens for files that were wrong from the start and are still the host's.
func (e EtcdEndpoint) AwaitRenewal(ctx context.Context) error {
	if e.CertFile == "" {
		return nil
	}
	mounted := func() []string {
		table, _ := os.ReadFile("/proc/self/mountinfo") // Without it, no file is a mount.
		return mountSources(string(table), e.CAFile, e.CertFile, e.KeyFile)
	}
	return awaitStaleMounts(ctx, mounted, func(ctx context.Context) bool {
		return expiresSoon(e.CAFile) || expiresSoon(e.CertFile) || e.refusesCertificates(ctx)
	})
}

// expiresSoon reports whether the guard warns of the file's certificate.
func expiresSoon(file string) bool {
	found, err := certificates.InFile(file, file)
	return err == nil && found.ExpiresSoon(time.Now())
}

func awaitStaleMounts(ctx context.Context, mounted func() []string, refused func(context.Context) bool) error {
	atStart := mounted()
	for failures := 0; failures < renewalChecks; {
		if !controller.Sleep(ctx, renewalPeriod) {
			return nil
		}
		failures++
		if slices.Equal(mounted(), atStart) || !refused(ctx) {
			failures = 0
		}
	}
	return errRenewed
}

// mountSources returns what Linux's table of mounts has as the source of each file. That follows the source when it or
// a folder above it is renamed, and gains "//deleted" when it is replaced.
func mountSources(table string, files ...string) (sources []string) {
	const sourceField, targetField = 3, 4
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > targetField && slices.Contains(files, fields[targetField]) {
			sources = append(sources, fields[sourceField])
		}
	}
	return sources
}

// refusesCertificates reports whether etcd listens, and a new connection with the files fails all the same.
func (e EtcdEndpoint) refusesCertificates(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	address, err := url.Parse(e.URL)
	if err != nil {
		return false
	}
	connection, err := localDialer.DialContext(ctx, "tcp", address.Host)
	if err != nil {
		return false
	}
	_ = connection.Close()
	cluster, result := newEtcdClient(ctx, e).read(ctx)
	return cluster == nil && result.StatusCode == 0 && !result.TimedOut
}
