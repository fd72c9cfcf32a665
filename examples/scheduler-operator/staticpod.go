package main

import (
	"context"
	_ "embed"
	"strings"

	"github.com/openshift/library-go/pkg/controller/manager"
	"github.com/openshift/library-go/pkg/operator/resource/resourceapply"
	"github.com/openshift/library-go/pkg/operator/revisioncontroller"
	"github.com/openshift/library-go/pkg/operator/staticpod"
	"github.com/openshift/library-go/pkg/operator/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	// operand is the namespace, name and label of the static pod.
	operand = "openshift-kube-scheduler"
	// operandPort is the one in pod.yaml.
	operandPort  = 10260
	podConfigMap = "kube-scheduler-pod"
)

var operandPods = labels.Set{"app": operand}.AsSelector()

//go:embed pod.yaml
var podTemplate string

// staticPodControllers installs each revision of the static pod on the masters, one after the other.
func (l *leader) staticPodControllers(
	ctx context.Context, versions status.VersionGetter,
) (manager.ControllerManager, error) {
	_, _, err := resourceapply.ApplyConfigMap(ctx, l.kube.CoreV1(), l.EventRecorder, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: operand, Name: podConfigMap},
		Data:       map[string]string{"pod.yaml": strings.ReplaceAll(podTemplate, "${IMAGE}", l.operandImage)},
	})
	if err != nil {
		return nil, err
	}
	revisioned := []revisioncontroller.RevisionResource{{Name: podConfigMap}}
	clusterWide := l.informers.InformersFor("")
	return staticpod.NewBuilder(l.operator, l.kube, l.informers, clusterWide, l.configInformers, l.Clock).
		WithEvents(l.EventRecorder).
		WithInstaller([]string{name, "installer"}).
		WithPruning([]string{name, "prune"}, podConfigMap).
		WithRevisionedResources(operand, operand, revisioned, nil).
		WithVersioning("kube-scheduler", versions).
		WithOperandPodLabelSelector(operandPods).
		// With an empty port, the builder makes no guard of its own.
		WithPodDisruptionBudgetGuard(l.OperatorNamespace, name, "", "", nil, nil).
		ToControllers()
}
