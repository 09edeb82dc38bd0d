<?php
// A bus and a worker, wired as the framework wires them, on the transport MESSENGER_TRANSPORT_DSN.
//   send TEXT...   dispatches orders
//   consume COUNT  works until it has handled so many, and prints what the handler saw
//   count          prints the queue's length, or the error that it got

use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\AmazonSqs\Transport\AmazonSqsTransportFactory;
use Symfony\Component\Messenger\Event\WorkerMessageHandledEvent;
use Symfony\Component\Messenger\Event\WorkerMessageReceivedEvent;
use Symfony\Component\Messenger\EventListener\SendFailedMessageForRetryListener;
use Symfony\Component\Messenger\EventListener\StopWorkerOnTimeLimitListener;
use Symfony\Component\Messenger\Exception\TransportException;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware\HandleMessageMiddleware;
use Symfony\Component\Messenger\Middleware\SendMessageMiddleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Stamp\RedeliveryStamp;
use Symfony\Component\Messenger\Transport\Sender\SendersLocator;
use Symfony\Component\Messenger\Transport\Serialization\Serializer;
use Symfony\Component\Messenger\Worker;
use Symfony\Contracts\Service\ServiceLocatorTrait;
use Symfony\Contracts\Service\ServiceProviderInterface;

$components = ['EventDispatcher', 'HttpClient', 'Messenger/Bridge/AmazonSqs', 'PropertyAccess', 'Serializer'];
foreach ($components as $component) {
    require_once "Symfony/Component/$component/autoload.php";
}

class Order
{
    public function __construct(public string $text)
    {
    }
}

function locator(object $service): ServiceProviderInterface
{
    return new class(['sqs' => fn () => $service]) implements ServiceProviderInterface {
        use ServiceLocatorTrait;
    };
}

// Unlike PHP's own serializer, this one puts the class and the stamps in message attributes.
$transport = (new AmazonSqsTransportFactory())
    ->createTransport(getenv('MESSENGER_TRANSPORT_DSN'), [], Serializer::create());

$seen = [];
$retries = 0;
$handler = function (Order $order) use (&$seen, &$retries) {
    $seen[] = [$order->text, $retries];
    if ('fails once' === $order->text && 0 === $retries) {
        throw new RuntimeException('on purpose');
    }
};
$bus = new MessageBus([
    new SendMessageMiddleware(new SendersLocator([Order::class => ['sqs']], locator($transport))),
    new HandleMessageMiddleware(new HandlersLocator([Order::class => [$handler]])),
]);

switch ($argv[1]) {
    case 'send':
        foreach (array_slice($argv, 2) as $text) {
            $bus->dispatch(new Order($text));
        }
        break;

    case 'consume':
        $events = new EventDispatcher();
        $worker = new Worker(['sqs' => $transport], $bus, $events);
        $left = (int) $argv[2];
        $events->addSubscriber(new StopWorkerOnTimeLimitListener(60));
        $events->addSubscriber(
            new SendFailedMessageForRetryListener(locator($transport), locator(new MultiplierRetryStrategy()))
        );
        $events->addListener(WorkerMessageReceivedEvent::class, function ($event) use (&$retries) {
            $retries = RedeliveryStamp::getRetryCountFromEnvelope($event->getEnvelope());
        });
        $events->addListener(WorkerMessageHandledEvent::class, function () use (&$left, $worker) {
            if (0 === --$left) {
                $worker->stop();
            }
        });
        $worker->run(['sleep' => 0]);
        echo json_encode($seen);
        break;

    case 'count':
        try {
            echo $transport->getMessageCount();
        } catch (TransportException $error) {
            echo $error->getPrevious()->getAwsCode();
        }
}
