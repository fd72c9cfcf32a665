package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/planeguard/planeguard/internal/certificates"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/etcd/care"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// certificate says where one was found: on a member's port, or in a file of this machine.
type certificate struct {
	protocol.Certificate
	on string
}

// printStatus shows the certificates also if etcd cannot be asked, since an expired one may be the cause.
func (o *options) printStatus(ctx context.Context) error {
	members, err := o.runner.Cluster.Observe(ctx)
	found := append(servedCertificates(ctx, members), o.certificateFiles()...)
	table := tabwriter.NewWriter(o.stdout, 0, 0, 3, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(table, strings.Join(kube.Map(cells, message.Clip), "\t")) }
	if err == nil {
		voters := len(members.Voters())
		row(fmt.Sprintf("etcd: %d of %d voters healthy, %d needed", len(members.Healthy()), voters, voters/2+1))
		row("ID", "NAME", "ROLE", "VERSION", "SIZE", "IN-USE", "QUOTA", "HEALTH")
		for _, m := range members {
			health := "healthy"
			if !m.IsHealthy() {
				health = m.Failure.Error()
			}
			row(m.ID.String(), cmp.Or(m.Name, "-"), roleOf(m), cmp.Or(m.Version, "-"), message.Bytes(m.Database.Size),
				message.Bytes(m.Database.InUse), message.Bytes(m.Database.Quota), health)
		}
	}
	if len(found) > 0 {
		row()
		row("CERTIFICATE", "ON", "EXPIRES", "LEFT")
	}
	for _, c := range found {
		row(c.Name, c.on, c.NotAfter.UTC().Format(time.RFC3339), certificates.TimeLeft(c.NotAfter))
	}
	for i, warning := range append(databaseWarnings(ctx, members), certificateWarnings(found, time.Now())...) {
		if i == 0 {
			row()
		}
		row("Warning: " + warning + ".")
	}
	return errors.Join(err, table.Flush())
}

func roleOf(m etcd.Member) string {
	switch {
	case m.Leader:
		return "leader"
	case m.Learner:
		return "learner"
	}
	return "voter"
}

func servedCertificates(ctx context.Context, members etcd.Members) (found []certificate) {
	dialer := &net.Dialer{Timeout: etcd.AnswerTimeout}
	// One that refuses us may do so because its certificate has expired.
	answers := func(m etcd.Member) bool { return m.Client != nil && !etcd.ResultOf(m.Failure).TimedOut }
	for _, m := range kube.Filter(members, answers) {
		for _, server := range [][2]string{
			{protocol.EtcdServerCertificate, m.Client.URL}, {protocol.EtcdPeerCertificate, m.PeerURL},
		} {
			if served, err := certificates.Served(ctx, server[0], server[1], dialer); err == nil {
				found = append(found, certificate{served, m.Name})
			}
		}
	}
	return found
}

func (o *options) certificateFiles() (found []certificate) {
	files := []string{o.endpoint.CAFile, o.endpoint.CertFile}
	for _, pattern := range o.endpoint.installer.Certificates {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		files = append(files, matches...)
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		if stored, err := certificates.InFile(file, file); err == nil {
			found = append(found, certificate{stored, "this machine"})
		}
	}
	return found
}

func databaseWarnings(ctx context.Context, members etcd.Members) (warnings []string) {
	for _, alarm := range kube.Filter([]string{protocol.AlarmCorrupt, protocol.AlarmNoSpace}, members.HasAlarm) {
		warnings = append(warnings, fmt.Sprintf("etcd has raised the alarm %s; %s", alarm, report.AlarmRemedy(alarm)))
	}
	var hasLiveData *etcd.Client
	for _, m := range kube.Filter(members, func(m etcd.Member) bool { return m.Database.IsNearlyFull() }) {
		if !members.HasAlarm(protocol.AlarmNoSpace) {
			warnings = append(warnings, report.NearlyFull(m.String(), m.Database))
		}
		if m.IsHealthy() && !m.Database.NeedsDefragmenting() {
			hasLiveData = m.Client
		}
	}
	if hasLiveData != nil {
		warnings = append(warnings, care.DescribeLargestKinds(ctx, hasLiveData))
	}
	return warnings
}

func certificateWarnings(found []certificate, now time.Time) (warnings []string) {
	for _, c := range kube.Filter(found, func(c certificate) bool { return c.ExpiresSoon(now) }) {
		remedy := "renew it there, as with kubeadm certs renew all, and restart the control plane's programs"
		if c.IsAuthority {
			remedy = report.AuthorityRemedy
		}
		warnings = append(warnings, fmt.Sprintf("On %s, the certificate %s is valid only until %s; %s",
			c.on, c.Name, c.NotAfter.UTC().Format(time.RFC3339), remedy))
	}
	return warnings
}
