package poolset

import (
	"context"
	"encoding/json"
	"maps"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// Taking a grant away takes a tenant's addresses down, and opens them to others. So that neither a typo nor the
// deletion of the PlaneGuard does that, the grants in force are kept in a ConfigMap.
const (
	// GrantsLabel is on that ConfigMap.
	GrantsLabel = "planeguard.dev/address-grants"
	grantsName  = "planeguard-address-grants"
	// These are its keys. The second has the UID of the PlaneGuard that made the grants.
	grantsKey, grantorKey = "grants.json", "planeGuardUID"
)

// grants are the addresses that each namespace may use.
type grants map[string][]netip.Prefix

// grantsInForce takes the ConfigMap, which may be nil. Unless it returns findings, the grants are those of the spec.
func grantsInForce(planeGuard *v1alpha1.PlaneGuard, stored *corev1.ConfigMap) (grants, conditions.Findings) {
	wanted, findings := ParseGrants(planeGuard.Spec.AddressGrants)
	var last grants
	if stored == nil || json.Unmarshal([]byte(stored.Data[grantsKey]), &last) != nil {
		return wanted, findings
	}
	if len(findings) > 0 {
		return last, findings
	}
	if len(wanted) == 0 && len(last) > 0 && stored.Data[grantorKey] != string(planeGuard.UID) {
		findings.Add("GrantsOfDeletedPlaneGuard", "The addressGrants of a deleted PlaneGuard are still in force; "+
			"set spec.addressGrants again or, to take them all away, delete ConfigMap %s/%s",
			stored.Namespace, stored.Name)
		return last, findings
	}
	return wanted, nil
}

// ParseGrants returns the addresses that each namespace may use. It leaves out each range that it cannot read.
func ParseGrants(list []v1alpha1.AddressGrant) (parsed map[string][]netip.Prefix, invalid conditions.Findings) {
	parsed = grants{}
	const format = "spec.addressGrants[%d].cidrs[%d]: the last valid grants stay in force, because %q %s"
	for i, grant := range list {
		for j, text := range grant.CIDRs {
			cidr, err := netip.ParsePrefix(strings.TrimSpace(text))
			switch {
			case err != nil:
				invalid.Add("InvalidGrant", format, i, j, text, "is not a range; write it like 198.51.100.128/28")
			case cidr != cidr.Masked():
				why := "could mean one address or the whole range; the range is " + cidr.Masked().String()
				invalid.Add("InvalidGrant", format, i, j, text, why)
			default:
				parsed[grant.Namespace] = append(parsed[grant.Namespace], cidr)
			}
		}
	}
	return parsed, invalid
}

// storedGrants returns nil if there is no such ConfigMap.
func (c *Controller) storedGrants() *corev1.ConfigMap {
	stored, _ := c.deps.Grants.Lister().ConfigMaps(c.deps.Config.Namespace).Get(grantsName) // It can only be absent.
	return stored
}

// saveGrants stores those of the spec if they are in force, and otherwise returns why they are not.
func (c *Controller) saveGrants(ctx context.Context, planeGuard *v1alpha1.PlaneGuard) (conditions.Findings, error) {
	stored := c.storedGrants()
	inForce, findings := grantsInForce(planeGuard, stored)
	data := map[string]string{grantsKey: kube.JSON(inForce), grantorKey: string(planeGuard.UID)}
	if len(findings) > 0 || stored == nil && len(inForce) == 0 || stored != nil && maps.Equal(stored.Data, data) {
		return findings, nil
	}
	configMaps := c.deps.Kube.CoreV1().ConfigMaps(c.deps.Config.Namespace)
	var err error
	if stored == nil {
		meta := metav1.ObjectMeta{Name: grantsName}
		meta.Labels = labels.Merge(c.deps.Config.Labels, labels.Set{GrantsLabel: ""})
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
	} else {
		updated := &corev1.ConfigMap{ObjectMeta: stored.ObjectMeta, Data: data}
		_, err = configMaps.Update(ctx, updated, metav1.UpdateOptions{})
	}
	return nil, kube.IgnoreStale(err)
}
