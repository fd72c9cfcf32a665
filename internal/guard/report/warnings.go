package report

import (
	"fmt"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// These end the types of the conditions that warn of an outage to come. They set no Degraded, which would hold back the
// very upgrade that renews the certificates.
const (
	EtcdHasSpace     = "EtcdHasSpace"
	CertificatesLast = "CertificatesLast"
)

// AuthorityRemedy is for the certificate of an authority.
const AuthorityRemedy = "a renewal leaves authorities out, so rotate those as your installer's manual says"

// warningConditions leaves out a condition until some agent has read what it is about.
func (s Subject) warningConditions(now time.Time) (all []operatorv1.OperatorCondition) {
	var space, expiry conditions.Findings
	var knowsSpace, knowsCertificates bool
	for _, e := range s.Etcd.Members {
		knowsSpace = knowsSpace || e.Database().Quota > 0
		if e.Database().IsNearlyFull() {
			space.Add("NearlyFull", "%s", NearlyFull("etcd on "+e.Host.Name, e.Database()))
		}
	}
	for _, m := range s.Members {
		knowsCertificates = knowsCertificates || len(m.Certificates()) > 0
		expiry = append(expiry, expiring(m, now)...)
	}
	prefix := s.Guard.ControllerName()
	if knowsSpace {
		all = append(all, space.Condition(prefix+EtcdHasSpace, true, "No database is known to fill 80% of its quota"))
	}
	if knowsCertificates {
		const allIsWell = "Every certificate that the member agents can read has over 30 days left"
		all = append(all, expiry.Condition(prefix+CertificatesLast, true, allIsWell))
	}
	return all
}

// NearlyFull warns of a member's database, with the command that mends it.
func NearlyFull(member string, d protocol.Database) string {
	remedy := "run planeguard etcd defrag on a member"
	if !d.NeedsDefragmenting() {
		remedy = "nearly all is in use, so delete objects or raise --quota-backend-bytes, and then run " +
			"planeguard etcd defrag. planeguard etcd status names the largest kinds of key"
	}
	return fmt.Sprintf("The database of %s fills %d%% of its quota of %s, at which it takes no more writes; %s",
		member, 100*d.Size/d.Quota, message.Bytes(d.Quota), remedy)
}

// expiring has one finding for each remedy.
func expiring(m *view.Member, now time.Time) (found conditions.Findings) {
	add := func(reason conditions.Reason, test func(view.Certificate) bool, format, remedy string) {
		soon := kube.Filter(m.Certificates(), func(c view.Certificate) bool { return c.ExpiresSoon(now) && test(c) })
		if len(soon) > 0 {
			first := slices.MinFunc(soon, func(a, b view.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			names := message.List(kube.Map(soon, func(c view.Certificate) string { return c.Name }))
			found.Add(reason, format, m.Name, first.NotAfter.UTC().Format(time.RFC3339), names, remedy)
		}
	}
	const expires = "On %s, these certificates are valid only until %s: %s; %s"
	inTurn := "planeguard maintenance run " + m.Name
	add("CertificateExpiring", func(c view.Certificate) bool { return !c.AwaitsRestart && !c.IsAuthority },
		expires, renewalOn(m)+", under "+inTurn)
	add("AuthorityExpiring", func(c view.Certificate) bool { return c.IsAuthority },
		expires, AuthorityRemedy)
	add("RestartNeeded", func(c view.Certificate) bool { return c.AwaitsRestart },
		"On %s the certificates are renewed, but these still run with ones that are valid only until %s: %s; %s",
		"restart their static pods, under "+inTurn)
	return found
}

func renewalOn(m *view.Member) string {
	switch manager := kube.ManagerOf(m.Node); manager {
	case "":
		return "run kubeadm certs renew all there, and restart its static pods"
	case kube.K3s, kube.RKE2, kube.K0s:
		return fmt.Sprintf("restart %s there, which renews them", manager)
	default:
		return fmt.Sprintf("have %s renew them", manager)
	}
}
