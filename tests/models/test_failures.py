import asyncio
import socket
from dataclasses import replace

import pytest

from tests.standins.model import NO_CREDIT, OVERLOADED, RATE_LIMITED, SERVER_ERROR, Fault, Raw, Reply, call
from threadhand.agent.model import ContextOverflow, ModelError
from threadhand.models.endpoint import Endpoint
from threadhand.models.failures import ServiceRefusal, Unavailable, explain

PASSING = {
    "rate limit": (RATE_LIMITED, "rate limit"),
    "500": (SERVER_ERROR, "service failed"),
    "overload": (OVERLOADED, "Overloaded"),
    "overload in the stream": (Reply("Half a", breaks="overload"), "Overloaded"),
    "early end": (Reply("Half a", [call("read_file")], breaks="end"), "ended before it was complete"),
    "dropped socket": (Reply("Half a", breaks="drop"), "connection to the model broke"),
    "garbage": (Raw([b"data: {nonsense\n\n"]), "could not be read"),
}


@pytest.mark.parametrize(("fault", "cause"), PASSING.values(), ids=PASSING)
async def test_a_passing_fault_is_retried_and_shown(server, start, provider, fault, cause):
    server.script(fault, "Whole.")
    talk = start(provider)
    reply = await talk.say()
    assert (reply.text, reply.calls, talk.shown("text")) == ("Whole.", (), "Whole.")
    [restart] = talk.restarts
    assert cause in restart
    assert "Retry 1 of 5" in restart
    assert server.requests[0].body == server.requests[1].body


async def test_a_stalled_stream_is_closed(server, start, provider):
    server.script(Reply("Half a", breaks="stall"))
    with pytest.raises(Unavailable, match=r"silent for 1 s.*model_stall_seconds"):
        await start(provider, model_stall_seconds=1, model_retries=0).say()
    await (await server.request(1)).ended.wait()
    assert server.requests[0].closed_early


async def test_a_wrong_key_fails_at_once_and_is_not_repeated(server, start, provider):
    with pytest.raises(ModelError, match=r"refused the API key\. Set api_key") as caught:
        await start(provider, api_key="sk-wrong-0123456789", fallback_model="spare").say()
    assert "sk-wrong" not in str(caught.value)
    assert len(server.requests) == 1


@pytest.mark.parametrize("fault", [NO_CREDIT, Fault(402, "Insufficient Balance")])
async def test_no_credit_fails_at_once(server, start, provider, fault):
    server.script(fault)
    with pytest.raises(ModelError, match=r"no credit left.*Add credit"):
        await start(provider).say()
    assert len(server.requests) == 1


async def test_an_unknown_model_is_named(server, start, provider):
    server.models = ["other"]
    with pytest.raises(ModelError, match="has no model stand-in"):
        await start(provider).say()


async def test_a_closed_port_gives_the_network_error(start, provider):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        talk = start(provider, base_url=f"http://me:hunter2@{address}")
        with pytest.raises(
            ModelError, match=rf"^Cannot reach http://{address} \(connection refused\)\. Check base_url"
        ):
            await talk.say()
    assert len(talk.restarts) == 2


async def test_a_web_page_is_not_a_model(server, start, provider):
    server.script(Raw([b"<html>Sign in</html>"], "text/html"))
    with pytest.raises(ModelError, match=r"it sent text/html.*Check base_url"):
        await start(provider).say()


async def test_a_long_retry_after_is_not_sat_out(server, start, provider):
    server.script(replace(RATE_LIMITED, headers={"Retry-After": "3600"}))
    with pytest.raises(ModelError, match="Try again in 60 minutes"):
        await start(provider).say()


@pytest.mark.parametrize("headers", [{"Retry-After": "100"}, {"retry-after-ms": "100000", "Retry-After": "1"}])
async def test_retry_after_is_obeyed_and_can_be_stopped(server, start, headers):
    server.script(replace(RATE_LIMITED, headers=headers))
    talk = start()
    task = asyncio.create_task(talk.say())
    while not talk.restarts and not task.done():
        await asyncio.sleep(0.01)
    assert talk.restarts[0].endswith("in 100 s")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(server.requests) == 1


async def test_the_fallback_answers_until_the_model_is_back(server, start, provider):
    server.respond = lambda request: RATE_LIMITED if request.model == "stand-in" else "Spare here."
    spare = server.settings_for(provider) | {"model": "small", "price": {"input": 0, "output": 0}}
    talk = start(model_retries=2, fallback_model="spare", models={"spare": spare})
    reply = await talk.say()
    assert (reply.model, reply.text, reply.usage.cost) == ("spare", "Spare here.", 0)
    assert talk.restarts[-1].endswith("Asking spare instead")
    await talk.say()
    assert [request.model for request in server.requests] == ["stand-in"] * 3 + ["small", "stand-in", "small"]
    server.respond = lambda request: "Back."
    assert (await talk.say()).model == "stand-in"


async def test_a_failing_fallback_tells_both_causes(server, start):
    server.script(RATE_LIMITED, NO_CREDIT)
    with pytest.raises(ModelError, match=r"rate limit.*The fallback failed too.*no credit"):
        await start(model_retries=0, fallback_model="spare").say()


async def test_the_fallbacks_window_is_not_taken_for_the_models(server, start):
    server.script(RATE_LIMITED, Fault(400, "This model's maximum context length is 4096 tokens."))
    with pytest.raises(ContextOverflow) as caught:
        await start(model_retries=0, fallback_model="spare").say()
    assert caught.value.window is None


ENDPOINT = Endpoint("openai-compatible", "http://models.test/v1", "m", "sk-0123456789")


@pytest.mark.parametrize(
    ("status", "body", "window"),
    [
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 4096}, 4096),
        (400, {"code": "context_length_exceeded"}, None),
        (None, {"code": 400, "message": "This endpoint's maximum context length is 8192 tokens."}, 8192),
        (400, {"error": {"message": "prompt is too long: 210000 tokens > 200000 maximum"}}, 200000),
        (413, "<html>Too large</html>", None),
        (400, [{"error": {"message": "The input token count (9) exceeds the number of tokens allowed (1024)."}}], 1024),
        (500, {"error": "prompt too long; exceeded max context length"}, None),
        (400, {"message": "Please reduce the length of the messages or completion."}, None),
        (400, {"message": "Range of input length should be [1, 30720]"}, 30720),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.", 131072),
        (400, {"type": "too_many_prompt_tokens"}, None),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
        (
            429,
            "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 31000.",
            30000,
        ),
    ],
)
def test_each_services_overflow(status, body, window):
    error = explain(ServiceRefusal(body, status), ENDPOINT)
    assert (type(error), error.window) == (ContextOverflow, window)


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        (Fault(429, "You exceeded your current quota.", extra={"details": [{"retryDelay": "52s"}]}), 52),
        (Fault(429, "Limit on tokens per minute (TPM) reached. Please try again in 1m4.2s."), 64),
        (Fault(429, "Rate limit reached. Please try again in 90000ms."), 90),
        (Fault(429, "Rate limit reached. Please retry after 45000 milliseconds."), 45),
        (Fault(429, "The call rate limit is exceeded. Please retry after 41 seconds."), 41),
        (Fault(429, "Try again in 9s.", headers={"Retry-After": "33"}), 33),
        (Fault(429, "Allocated quota exceeded, please increase your quota limit.", "insufficient_quota"), 20),
        (replace(NO_CREDIT, message="You exceeded your current quota. See: error-code#token-limit"), 20),
    ],
)
async def test_a_wait_that_only_the_body_gives_is_kept(server, start, fault, seconds):
    server.script(fault)
    talk = start()
    task = asyncio.create_task(talk.say())
    while not talk.restarts and not task.done():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert talk.restarts[0].endswith(f"Retry 1 of 5 in {seconds} s")


@pytest.mark.parametrize(
    "body", [{"code": "insufficient_quota", "message": "Free allocated quota exceeded."}, {"code": "Arrearage"}]
)
def test_dashscopes_empty_account_is_not_waited_for(body):
    assert "no credit left" in str(explain(ServiceRefusal(body, 429), ENDPOINT))


def test_a_rate_limit_that_speaks_of_length_is_no_overflow():
    body = {"code": "rate_limit_exceeded", "message": "Too many tokens a minute, please reduce the length."}
    assert type(explain(ServiceRefusal(body, 413), ENDPOINT)) is Unavailable


@pytest.mark.parametrize(
    "body", ["<html>\n" + "x" * 9999, {"message": "key sk-0123456789\n\x1b[2J" + "y" * 9999}, [], 7]
)
@pytest.mark.parametrize("status", [None, 400, 403, 404, 502])
def test_an_error_is_one_short_line_without_the_key(status, body):
    text = str(explain(ServiceRefusal(body, status), ENDPOINT))
    assert text.isprintable()
    assert len(text) < 450
    assert not any(unwanted in text for unwanted in ("sk-0123456789", "<html>", "None"))
