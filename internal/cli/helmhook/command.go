// Package helmhook is the command with which the chart's hooks apply the two objects that Helm cannot: the namespace,
// which Helm has made itself, and the PlaneGuard, whose CRD comes in the same release.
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
	"github.com/planeguard/planeguard/internal/controller"
)

const (
	timeout     = time.Minute
	retryPeriod = 500 * time.Millisecond
)

// NewCommand returns the command.
func NewCommand() *cobra.Command {
	cluster := connection.Connection{Role: "planeguard-helm"}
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
