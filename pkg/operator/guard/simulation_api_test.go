package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// modelAPI is as much of an API server and a disruption controller as the simulation needs. The integration
// tests check the same rules on the real ones. Stored objects are never changed, only replaced.
type modelAPI struct {
	nodes   map[string]*corev1.Node
	pods    map[string]*corev1.Pod
	budget  *policyv1.PodDisruptionBudget
	account *corev1.ServiceAccount
	version int
	clock   clock.PassiveClock
	// dryRun is the pod whose creation was last tried, which a rollout does just before it takes that pod.
	dryRun string
	// taken is called just before a running guard that the budget selects is evicted, deleted or re-imaged.
	taken func(guard *corev1.Pod, how string)
	// saving is called just before a budget is stored.
	saving func(*policyv1.PodDisruptionBudget)
}

var (
	errModelExists   = apierrors.NewAlreadyExists(schema.GroupResource{}, "")
	errModelConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("changed"))
	errModelBudget   = apierrors.NewTooManyRequests("disruption budget", 0)
)

func notFound(name string) error { return apierrors.NewNotFound(schema.GroupResource{}, name) }

func (a *modelAPI) stamp(object metav1.Object) {
	a.version++
	object.SetResourceVersion(strconv.Itoa(a.version))
	object.SetUID(cmp.Or(object.GetUID(), types.UID(object.GetResourceVersion())))
}

func (a *modelAPI) editNode(name string, edit func(*corev1.Node)) {
	node := a.nodes[name].DeepCopy()
	edit(node)
	a.stamp(node)
	a.nodes[name] = node
}

// editPod is for an edit of the status or the deletion timestamp, which writes through no pointer, slice or map.
func (a *modelAPI) editPod(name string, edit func(*corev1.Pod)) {
	old := a.pods[name]
	pod := *old
	if edit(&pod); pod.DeletionTimestamp != old.DeletionTimestamp || !reflect.DeepEqual(&pod.Status, &old.Status) {
		a.stamp(&pod)
		a.pods[name] = &pod
	}
}

func (a *modelAPI) editBudget(edit func(*policyv1.PodDisruptionBudget)) {
	budget := a.budget.DeepCopy()
	if edit(budget); !reflect.DeepEqual(budget, a.budget) {
		a.stamp(budget)
		a.budget = budget
	}
}

func (a *modelAPI) selects(pod *corev1.Pod) bool {
	return a.budget != nil && labels.SelectorFromSet(a.budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels))
}

func (a *modelAPI) readyGuards() (count int32) {
	for _, pod := range a.pods {
		if a.selects(pod) && kube.IsPodReady(pod) {
			count++
		}
	}
	return count
}

func (a *modelAPI) protects(pod *corev1.Pod) bool {
	return a.selects(pod) && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
}

func (a *modelAPI) terminate(name, how string) {
	if a.protects(a.pods[name]) && !a.locks().Of(a.pods[name].Spec.NodeName).Held() {
		a.taken(a.pods[name], how)
	}
	a.editPod(name, func(pod *corev1.Pod) { pod.DeletionTimestamp = cmp.Or(pod.DeletionTimestamp, &metav1.Time{}) })
}

// evict follows the Eviction API's order of checks.
func (a *modelAPI) evict(name string, uid types.UID) error {
	pod := a.pods[name]
	if pod == nil {
		return notFound(name)
	}
	if a.protects(pod) {
		status := a.budget.Status
		free := !kube.IsPodReady(pod) && (*a.budget.Spec.UnhealthyPodEvictionPolicy == policyv1.AlwaysAllow ||
			status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0)
		if !free {
			if status.ObservedGeneration < a.budget.Generation || status.DisruptionsAllowed == 0 {
				return errModelBudget
			}
			a.editBudget(func(budget *policyv1.PodDisruptionBudget) {
				budget.Status.DisruptionsAllowed--
				budget.Status.DisruptedPods = map[string]metav1.Time{}
				maps.Copy(budget.Status.DisruptedPods, status.DisruptedPods)
				budget.Status.DisruptedPods[name] = metav1.NewTime(a.clock.Now())
			})
		}
	}
	if uid != "" && uid != pod.UID {
		return errModelConflict
	}
	a.terminate(name, "evicted")
	return nil
}

// disruptionLifetime is how long the disruption controller keeps an entry whose pod does not go.
const disruptionLifetime = 2 * time.Minute

// recount is the disruption controller, working from its own view of the pods.
func (a *modelAPI) recount(view map[string]*corev1.Pod) {
	if a.budget == nil {
		return
	}
	a.editBudget(func(budget *policyv1.PodDisruptionBudget) {
		status := &budget.Status
		maps.DeleteFunc(status.DisruptedPods, func(name string, since metav1.Time) bool {
			return view[name] == nil || view[name].DeletionTimestamp != nil || a.clock.Since(since.Time) > disruptionLifetime
		})
		status.CurrentHealthy, status.DesiredHealthy, status.ObservedGeneration = 0, budget.Spec.MinAvailable.IntVal, budget.Generation
		for name, pod := range view {
			if _, disrupted := status.DisruptedPods[name]; a.selects(pod) && kube.IsPodReady(pod) && !disrupted {
				status.CurrentHealthy++
			}
		}
		status.DisruptionsAllowed = max(status.CurrentHealthy-status.DesiredHealthy, 0)
	})
}

// serve answers one request of the controller.
func (a *modelAPI) serve(action clienttesting.Action) (runtime.Object, error) {
	switch request := action.GetVerb() + " " + action.GetResource().Resource + "/" + action.GetSubresource(); request {
	case "list nodes/":
		return &corev1.NodeList{Items: values(a.nodes)}, nil
	case "get nodes/":
		return a.nodes[action.(clienttesting.GetAction).GetName()], nil
	case "list pods/":
		return &corev1.PodList{Items: values(a.pods)}, nil
	case "get pods/":
		return orAbsent(a.pods[action.(clienttesting.GetAction).GetName()], action)
	case "create pods/":
		return a.createPod(action.(clienttesting.CreateActionImpl))
	case "patch pods/", "patch pods/status":
		return a.patchPod(action.(clienttesting.PatchActionImpl))
	case "delete pods/":
		return nil, a.deletePod(action.(clienttesting.DeleteAction))
	case "create pods/eviction":
		eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
		if eviction.Name == protocol.CheckPod { // No agent answers, which leaves the controller with the least to go on.
			return nil, notFound(eviction.Name)
		}
		return nil, a.evict(eviction.Name, *eviction.DeleteOptions.Preconditions.UID)
	case "get poddisruptionbudgets/":
		return orAbsent(a.budget, action)
	case "create poddisruptionbudgets/", "update poddisruptionbudgets/", "update poddisruptionbudgets/status":
		return a.saveBudget(action.(clienttesting.UpdateAction))
	case "get serviceaccounts/":
		return orAbsent(a.account, action)
	case "create serviceaccounts/", "update serviceaccounts/":
		a.account = action.(clienttesting.UpdateAction).GetObject().(*corev1.ServiceAccount)
		return a.account, nil
	default:
		panic("the model does not serve " + request)
	}
}

func (a *modelAPI) createPod(action clienttesting.CreateActionImpl) (runtime.Object, error) {
	pod := action.Object.(*corev1.Pod)
	if len(action.CreateOptions.DryRun) > 0 {
		a.dryRun = pod.Name
	}
	if a.pods[pod.Name] != nil {
		return nil, errModelExists
	}
	pod.Status.Phase = corev1.PodPending
	if len(action.CreateOptions.DryRun) == 0 {
		a.stamp(pod)
		a.pods[pod.Name] = pod
	}
	return pod, nil
}

func (a *modelAPI) patchPod(action clienttesting.PatchActionImpl) (runtime.Object, error) {
	old := a.pods[action.Name]
	if old == nil {
		return nil, notFound(action.Name)
	}
	var pod corev1.Pod
	merged, err := strategicpatch.StrategicMergePatch([]byte(kube.JSON(old)), action.Patch, corev1.Pod{})
	if err := errors.Join(err, json.Unmarshal(merged, &pod)); err != nil {
		panic(err)
	}
	pod.DeletionTimestamp = old.DeletionTimestamp // The model's is the zero time, which JSON drops.
	if pod.UID != old.UID || pod.ResourceVersion != old.ResourceVersion {
		return nil, errModelConflict
	}
	if len(action.PatchOptions.DryRun) == 0 {
		if a.protects(old) && old.Spec.Containers[0].Image != pod.Spec.Containers[0].Image {
			a.taken(old, "re-imaged")
		}
		a.stamp(&pod)
		a.pods[pod.Name] = &pod
	}
	return &pod, nil
}

func (a *modelAPI) deletePod(action clienttesting.DeleteAction) error {
	pod, wanted := a.pods[action.GetName()], action.GetDeleteOptions().Preconditions
	if pod == nil {
		return notFound(action.GetName())
	}
	if *wanted.UID != pod.UID || wanted.ResourceVersion != nil && *wanted.ResourceVersion != pod.ResourceVersion {
		return errModelConflict
	}
	a.terminate(pod.Name, "deleted")
	return nil
}

func (a *modelAPI) saveBudget(action clienttesting.UpdateAction) (runtime.Object, error) {
	budget := action.GetObject().(*policyv1.PodDisruptionBudget)
	switch creating := action.GetVerb() == "create"; {
	case creating && a.budget != nil:
		return nil, errModelExists
	case creating:
		budget.Generation = 1
	case a.budget == nil:
		return nil, notFound(budget.Name)
	case budget.ResourceVersion != a.budget.ResourceVersion:
		return nil, errModelConflict
	case !equality.Semantic.DeepEqual(budget.Spec, a.budget.Spec):
		budget.Generation++
	}
	a.saving(budget)
	a.stamp(budget)
	a.budget = budget
	return budget, nil
}

func (a *modelAPI) String() string {
	text := "no budget"
	if a.budget != nil {
		text = fmt.Sprintf("minAvailable %d, generation %d, status %+v, locks %s", minAvailableOf(a.budget), a.budget.Generation, a.budget.Status, a.locks().Encode())
	}
	for _, pod := range values(a.pods) {
		text += fmt.Sprintf("\n%s %s ready=%t counted=%t %s", pod.Name, pod.Status.Phase, kube.IsPodReady(&pod), a.selects(&pod), pod.Spec.Containers[0].Image)
	}
	return text
}

func values[T any](objects map[string]*T) []T {
	var items []T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		items = append(items, *objects[name])
	}
	return items
}

func orAbsent[T any, P interface {
	*T
	runtime.Object
}](object P, action clienttesting.Action) (runtime.Object, error) {
	if object == nil {
		return nil, notFound(action.(clienttesting.GetAction).GetName())
	}
	return object, nil
}
