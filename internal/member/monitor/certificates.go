package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/planeguard/planeguard/internal/certificates"
	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// certificatesPeriod is long, since etcd logs each handshake that has no client certificate.
	certificatesPeriod = 10 * time.Minute
	// firstCertificateRetry doubles while a server does not answer.
	firstCertificateRetry = time.Second
)

// certificateSources says what to read. Its maps are by the certificate's name.
type certificateSources struct {
	URLs  map[string][]string
	Files map[string]string
	Runs  string
}

func (m *Monitor) certificateSources(config protocol.Config) certificateSources {
	sources := certificateSources{URLs: map[string][]string{}, Runs: config.Runs(), Files: map[string]string{
		"ca": m.clusterCAFile, "etcd-ca": m.endpoint.CAFile, "etcd-client": m.endpoint.CertFile,
	}}
	maps.DeleteFunc(sources.Files, func(_, file string) bool { return file == "" })
	for _, operand := range config.Operands {
		switch {
		case operand.Optional:
		case operand.Name == protocol.Etcd:
			sources.URLs[protocol.EtcdServerCertificate] = operand.ClientURLs
			sources.URLs[protocol.EtcdPeerCertificate] = operand.PeerURLs
		default:
			sources.URLs[operand.Name] = operand.URLs
		}
	}
	return sources
}

// watchCertificates reads them all at once if the config has changed what to read. It needs the lock.
func (m *Monitor) watchCertificates(ctx context.Context, config protocol.Config) {
	sources := m.certificateSources(config)
	if kube.JSON(sources) == m.watchedCertificates {
		return
	}
	if m.stopCertificates != nil {
		m.stopCertificates()
	}
	m.watchedCertificates = kube.JSON(sources)
	ctx, m.stopCertificates = context.WithCancel(ctx)
	m.report.Certificates = kube.Filter(m.report.Certificates, func(c protocol.Certificate) bool {
		return sources.URLs[c.Name] != nil || sources.Files[c.Name] != ""
	})
	for name, file := range sources.Files {
		read := func() (protocol.Certificate, error) { return certificates.InFile(name, file) }
		go m.keepReading(ctx, sources.Runs, read)
	}
	for name, urls := range sources.URLs {
		go m.keepReading(ctx, sources.Runs, func() (found protocol.Certificate, err error) {
			err = certificates.ErrNone
			for _, url := range urls {
				if err != nil {
					found, err = certificates.Served(ctx, name, url, localDialer)
				}
			}
			return found, err
		})
	}
}

// keepReading leaves the last result in the report while a server is down, so that no warning goes with it.
func (m *Monitor) keepReading(ctx context.Context, runs string, read func() (protocol.Certificate, error)) {
	for pause := time.Duration(0); controller.Sleep(ctx, pause); {
		found, err := read()
		if err != nil {
			pause = min(max(2*pause, firstCertificateRetry), certificatesPeriod)
			continue
		}
		pause, found.ReadFor = certificatesPeriod, runs
		m.update(func(report *protocol.Report) {
			if ctx.Err() == nil {
				isAnother := func(c protocol.Certificate) bool { return c.Name != found.Name }
				others := kube.Filter(report.Certificates, isAnother)
				report.Certificates = slices.SortedFunc(slices.Values(append(others, found)), byName)
			}
		})
	}
}

func byName(a, b protocol.Certificate) int { return cmp.Compare(a.Name, b.Name) }
