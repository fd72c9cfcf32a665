// Package helmhook is the command of the chart's hooks. It applies the two objects that Helm cannot: the namespace,
// which Helm has made itself, and the PlaneGuard, whose CRD comes in the same release. It also runs the uninstall.
package helmhook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/cli/uninstall"
	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	timeout     = time.Minute
	retryPeriod = 500 * time.Millisecond
	// role names the hooks' ClusterRole, and its binding.
	role = "planeguard-helm"
)

// NewCommand returns the command.
func NewCommand() *cobra.Command {
	cluster := connection.Connection{Role: role}
	command := &cobra.Command{
		Use: "helm-hook FILE", Short: "Apply one cluster-scoped object", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			data, err := os.ReadFile(args[0])
			if err := errors.Join(err, cluster.Connect()); err != nil {
				return err
			}
			return apply(command.Context(), &cluster, data)
		},
	}
	cluster.AddFlags(command, "")
	uninstallCluster := connection.Connection{Role: role}
	command.AddCommand(thenGiveUpRights(uninstall.NewCommandOn(&uninstallCluster), &uninstallCluster))
	return thenGiveUpRights(command, &cluster)
}

// thenGiveUpRights has the command delete the hooks' binding if it fails, which Helm before 3.19 would leave behind.
func thenGiveUpRights(command *cobra.Command, cluster *connection.Connection) *cobra.Command {
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if err == nil || cluster.Kube == nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), timeout)
		defer cancel()
		deleteErr := cluster.Kube.RbacV1().ClusterRoleBindings().Delete(ctx, role, metav1.DeleteOptions{})
		return errors.Join(err, kube.IgnoreNotFound(deleteErr, role))
	}
	return command
}

// apply tries again until the object is refused as it is, since a new CRD or role takes a moment to come into force.
func apply(ctx context.Context, cluster *connection.Connection, data []byte) error {
	var object metav1.PartialObjectMetadata
	if err := yaml.Unmarshal(data, &object); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	options := metav1.PatchOptions{FieldManager: "helm", Force: new(true)}
	for {
		_, err := cluster.Metadata.Resource(resource).Patch(ctx, object.Name, types.ApplyPatchType, data, options)
		if err == nil {
			return nil
		}
		// An unknown field is an internal error, and only its text tells it from a passing fault of etcd or a webhook.
		hasUnknownField := strings.Contains(err.Error(), "failed to create typed patch object")
		isRefused := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || hasUnknownField
		if isRefused || !controller.Sleep(ctx, retryPeriod) {
			return fmt.Errorf("applying %s %s: %s", object.Kind, object.Name, cluster.Explain(err))
		}
	}
}
