package agents

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// Writer makes the requests for the agent's objects.
type Writer struct {
	Guard  config.Guard
	Client kubernetes.Interface
}

// each returns the agent's objects, each after those that it needs.
func (w Writer) each(cached, want Objects) []kube.Writer {
	guard, ns := w.Guard, w.Guard.Namespace
	owner := kube.Owner{Owns: guard.OwnsAsAgent, Noun: "guard"}
	name, clusterWide := guard.AgentName(), guard.WebhookName()
	core, rbac, admission := w.Client.CoreV1(), w.Client.RbacV1(), w.Client.AdmissionregistrationV1()
	return []kube.Writer{
		kube.Owned(owner, core.ConfigMaps(ns), "ConfigMap", name, cached.Config, want.Config,
			kube.RepairConfigMap),
		kube.Owned(owner, core.ConfigMaps(ns), "ConfigMap", guard.ReportsName(), cached.Reports, want.Reports,
			kube.RepairNothing),
		kube.Owned(owner, core.ServiceAccounts(ns), "ServiceAccount", name, cached.Account, want.Account,
			kube.RepairNothing),
		kube.Owned(owner, rbac.Roles(ns), "Role", name, cached.Role, want.Role, kube.RepairRole),
		kube.Owned(owner, rbac.RoleBindings(ns), "RoleBinding", name, cached.Binding, want.Binding,
			kube.RepairRoleBinding),
		kube.Owned(owner, rbac.ClusterRoles(), "ClusterRole", clusterWide, cached.ClusterRole, want.ClusterRole,
			func(live, want *rbacv1.ClusterRole) { live.Rules = want.Rules }),
		kube.Owned(owner, rbac.ClusterRoleBindings(), "ClusterRoleBinding", clusterWide,
			cached.ClusterBinding, want.ClusterBinding,
			func(live, want *rbacv1.ClusterRoleBinding) { live.Subjects, live.RoleRef = want.Subjects, want.RoleRef }),
		kube.Owned(owner, w.Client.AppsV1().DaemonSets(ns), "DaemonSet", name, cached.DaemonSet, want.DaemonSet,
			func(live, want *appsv1.DaemonSet) { live.Spec = want.Spec }),
		kube.Owned(owner, admission.ValidatingWebhookConfigurations(), "ValidatingWebhookConfiguration", clusterWide,
			cached.Webhook, want.Webhook, func(live, want *Webhook) { live.Webhooks = want.Webhooks }),
	}
}

// Remove deletes the agent's objects, the webhook configuration first.
func (w Writer) Remove(ctx context.Context) error {
	for _, object := range slices.Backward(w.each(Objects{}, Objects{})) {
		if err := object.FindAndRemove(ctx); err != nil {
			return fmt.Errorf("removing the member agent: %w", err)
		}
	}
	return nil
}

// pruneReports deletes these keys of the reports' ConfigMap.
func (w Writer) pruneReports(ctx context.Context, keys []string) error {
	data := map[string]*string{}
	for _, key := range keys {
		data[key] = nil
	}
	patch, name := []byte(kube.JSON(map[string]map[string]*string{"data": data})), w.Guard.ReportsName()
	configMaps := w.Client.CoreV1().ConfigMaps(w.Guard.Namespace)
	_, err := configMaps.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return kube.IgnoreNotFound(err, name)
}
