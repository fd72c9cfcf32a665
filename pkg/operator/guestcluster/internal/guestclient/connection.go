package guestclient

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"syscall"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/planeguard/planeguard/internal/controller/message"
)

const dialTimeout = 5 * time.Second

// Connection is a client for node cleanup, whose sockets can all be closed. It lists only through EachNode.
type Connection struct {
	// Interface is nil. Only the two groups below are served.
	kubernetes.Interface
	core         coreclient.CoreV1Interface
	coordination coordinationclient.CoordinationV1Interface
	dialer       *connrotation.Dialer
}

// CoreV1 serves Nodes, ConfigMaps and Events.
func (c *Connection) CoreV1() coreclient.CoreV1Interface { return c.core }

// CoordinationV1 serves Leases.
func (c *Connection) CoordinationV1() coordinationclient.CoordinationV1Interface {
	return c.coordination
}

// Connect sends nothing yet. It makes its own transport, since client-go keeps those that it makes.
func Connect(config *rest.Config) (*Connection, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.UserAgent = 50, 100, "planeguard"
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	config.WarningHandler, config.NegotiatedSerializer = rest.NoWarnings{}, singleObjects
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	c := &Connection{dialer: connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout}).DialContext)}
	transport, err := rest.HTTPWrappersForConfig(config, bounded{utilnet.SetTransportDefaults(&http.Transport{TLSClientConfig: tlsConfig, DialContext: c.dialer.DialContext})})
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: transport,
		// A guest must not aim the operator at another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	group := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		config.APIPath, config.GroupVersion = path, &version
		return rest.RESTClientForConfigAndClient(config, client)
	}
	core, coreErr := group("/api", corev1.SchemeGroupVersion)
	coordination, coordinationErr := group("/apis", coordinationv1.SchemeGroupVersion)
	c.core, c.coordination = coreclient.New(core), coordinationclient.New(coordination)
	return c, errors.Join(coreErr, coordinationErr)
}

// Close closes every socket. The connection opens new ones if it is used again.
func (c *Connection) Close() { c.dialer.CloseAll() }

// Describe gives a reason and a clause for a failed request, without any of the guest's words.
func Describe(err error) (reason, clause string) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return "Unauthorized", "it does not accept the credentials"
	case apierrors.IsForbidden(err):
		return "Forbidden", "the credentials may not list Nodes"
	case answered:
		return "BadAnswer", "it answers " + message.HTTPStatus(status.Status().Code)
	case tooLarge || errors.Is(err, errNotProtobuf) || errors.Is(err, errObjectTooLarge):
		return "BadAnswer", "its answer is too large, or not a list of Nodes in protobuf"
	case untrusted:
		return "Untrusted", "its certificate is not valid for that address, or not from the kubeconfig's authority"
	case unresolved:
		return "NoAnswer", "its name does not resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "NoAnswer", "it refuses connections"
	}
	return "NoAnswer", "it gives no usable answer in time"
}
