package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/status"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/internal/kube/probe"
)

// maxAnswerBytes takes the largest value that etcd can be set to store with safety.
const maxAnswerBytes = 16 << 20

// SilenceGRPC is for the start of a program. gRPC would log each attempt to reach a member that is down, which the
// errors of the calls already tell of.
func SilenceGRPC() { grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)) }

// Credentials are PEM files. They are read again for each connection, so a renewal needs no restart.
type Credentials struct{ CAFile, CertFile, KeyFile string }

// Client talks to one member. The error of a call is an [Error].
type Client struct {
	URL         string
	KV          etcdserverpb.KVClient
	Cluster     etcdserverpb.ClusterClient
	Maintenance etcdserverpb.MaintenanceClient

	credentials Credentials
	dialer      *net.Dialer
	// dialFailure is why the last dial failed, or nil. gRPC's own text differs from one attempt to the next.
	dialFailure atomic.Pointer[probe.Result]
	quota       atomic.Pointer[quotaReading]
}

// Connect returns a Client whose connection is made when it is needed, and lasts until the context ends.
func Connect(ctx context.Context, url string, credentials Credentials, dialer *net.Dialer) *Client {
	c := &Client{URL: url, credentials: credentials, dialer: dialer}
	retry := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second}
	explain := func(
		ctx context.Context, method string, request, reply any, on *grpc.ClientConn, invoke grpc.UnaryInvoker,
		options ...grpc.CallOption,
	) error {
		return c.Explain(invoke(ctx, method, request, reply, on, options...))
	}
	// dial does the TLS, so that it can read the files again each time. This fails only for a bad option or target.
	connection, err := grpc.NewClient("passthrough:///etcd",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(c.dialGRPC),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: dialer.Timeout}),
		grpc.WithUnaryInterceptor(explain), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)))
	utilruntime.Must(err)
	c.KV, c.Cluster = etcdserverpb.NewKVClient(connection), etcdserverpb.NewClusterClient(connection)
	c.Maintenance = etcdserverpb.NewMaintenanceClient(connection)
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	return c
}

func (c *Client) dialGRPC(ctx context.Context, _ string) (net.Conn, error) {
	connection, err := c.dial(ctx, "h2")
	c.dialFailure.Store(nil)
	if err != nil {
		c.dialFailure.Store(new(probe.NoAnswer(err)))
	}
	return connection, err
}

func (c *Client) dial(ctx context.Context, protocol string) (net.Conn, error) {
	address, err := url.Parse(c.URL)
	if err != nil {
		return nil, probe.Error("is not a valid URL")
	} else if address.Scheme == "http" {
		return c.dialer.DialContext(ctx, "tcp", address.Host)
	}
	config, files := &tls.Config{NextProtos: []string{protocol}}, c.credentials
	if files.CAFile != "" {
		if config.RootCAs, err = cert.NewPool(files.CAFile); err != nil {
			return nil, probe.Error(fmt.Sprint("cannot be verified, because the ca file cannot be used: ", err))
		}
	}
	if files.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err != nil {
			return nil, probe.Error(fmt.Sprint("cannot be asked, because the cert and key files cannot be used: ", err))
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return (&tls.Dialer{NetDialer: c.dialer, Config: config}).DialContext(ctx, "tcp", address.Host)
}

// Error is a failed call. The same fault always has the same text.
type Error struct {
	URL string
	probe.Result
	cause error
}

func (e Error) Error() string { return e.URL + " " + e.Failure }
func (e Error) Unwrap() error { return e.cause }

// ResultOf returns what a Client's error, or nil, comes to as a probe.
func ResultOf(err error) probe.Result {
	if failure, isFailure := errors.AsType[Error](err); isFailure {
		return failure.Result
	} else if err != nil {
		return probe.NoAnswer(err)
	}
	return probe.Result{StatusCode: http.StatusOK}
}

// Explain turns an error of gRPC into an [Error]. Only those of a stream need it.
func (c *Client) Explain(err error) error {
	failure := Error{URL: c.URL, cause: err}
	switch answer, dialFailure := status.Convert(err), c.dialFailure.Load(); {
	case err == nil:
		return nil
	case strings.HasPrefix(answer.Message(), "etcdserver: "), answer.Code() == codes.Unknown:
		failure.Failure, failure.StatusCode = "answers "+strconv.Quote(answer.Message()), http.StatusServiceUnavailable
	case answer.Code() == codes.Canceled:
		failure.Failure = "was not waited for"
	case answer.Code() == codes.DeadlineExceeded:
		failure.Result = probe.NoAnswer(context.DeadlineExceeded)
	case dialFailure != nil:
		failure.Result = *dialFailure
	default:
		failure.Failure = "closes the connection, as it does if it stops or does not accept the client certificate"
	}
	return failure
}

// ReadThroughQuorum returns nil if the member is part of a quorum, and has applied all that this has committed.
func (c *Client) ReadThroughQuorum(ctx context.Context) error {
	_, err := c.KV.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte("health"), CountOnly: true})
	if status.Code(err) == codes.PermissionDenied { // etcd checks rights only after the quorum has answered.
		return nil
	}
	return err
}
