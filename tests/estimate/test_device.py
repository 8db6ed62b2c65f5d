"""An unchanged program sees one GPU, and its tensors there are counted as a real one's are."""

import csv

import pytest
import torch

# An H100's context by the catalogue, with the first kernel and with the usual ones.
BARE, USUAL = 526, 618
# The operations whose kernels take memory that the estimate knows only roughly.
ROUGH = (
    "Conv",
    "RNN",
    "LSTM",
    "GRU",
    "TransformerEncoderLayer",
    "rfft",
    "from the host",
    "attention width 20 ",
    "attention width 512 b",
)


@pytest.mark.parametrize("program", ["one_tensor", "growing_buffers", "train_encoder"])
def test_a_program_gets_the_minimum_that_a_real_gpu_gave(program, folder, root):
    (truth,) = (
        int(it["minimum_mib"]) for it in folder.rows(root / "results/estimate-truths.csv") if it["program"] == program
    )
    done = folder.estimate((root / f"scenarios/workloads/{program}.py").read_text())
    # The truth is from 2.11. Later versions choose differently between equal blocks, which train_encoder shows.
    assert done.minimum == pytest.approx(truth, rel=0.06 if program == "train_encoder" else 0)
    assert int(done.row["recommended_mib"]) >= truth
    assert (done.row["method"], done.row["warnings"]) == ("estimate", "estimated")


@pytest.mark.skipif(torch.__version__ < "2.11", reason="the GPU ran 2.11, and earlier versions have other kernels")
def test_each_operation_takes_what_it_did_on_a_real_gpu(folder, root):
    printed = folder.estimate((root / "scenarios/workloads/operations.py").read_text()).printed
    estimates = list(csv.DictReader(printed[printed.index("operation,") :].splitlines()))
    truths = folder.rows(root / "results/estimate-operations.csv")
    assert [it["operation"] for it in estimates] == [it["operation"] for it in truths]
    wrong = [
        (truth["operation"], column, estimate[column], truth[column])
        for estimate, truth in zip(estimates, truths)
        for column in ("forward_kib", "both_kib")
        if not truth["operation"].startswith(ROUGH)
        and int(estimate[column]) != pytest.approx(int(truth[column]), rel=0.03, abs=2560)
    ]
    assert wrong == []


def test_every_way_onto_the_gpu_counts_and_nothing_on_the_host_does(folder):
    done = folder.estimate("""
        import copy, io, threading
        N = 5 << 20
        host = torch.ones(N)
        ways = [
            lambda: host.cuda(),
            lambda: host.to("cuda:0", non_blocking=True),
            lambda: host.to(device=0),
            lambda: host.to(torch.device(0)),
            lambda: host.type(torch.cuda.FloatTensor),
            lambda: host.type_as(kept[0]),
            lambda: host.to(kept[0]),
            lambda: host.pin_memory().cuda(),
            lambda: torch.zeros(N, device="cuda"),
            lambda: torch.empty(N, device=torch.cuda.current_device()),
            lambda: torch.randn(N, device="cuda", generator=torch.Generator("cuda").manual_seed(1)),
            lambda: torch.as_tensor(host.numpy(), device="cuda"),
            lambda: torch.tensor(host.numpy(), device=kept[0].device),
            lambda: torch.cuda.FloatTensor(N),
            lambda: kept[0].new_ones(N),
            lambda: torch.ones_like(kept[0]),
            lambda: kept[0] + 1,
            lambda: nn.Linear(N, 1, bias=False).to(0).weight,
            lambda: nn.Linear(N, 1, bias=False).to(kept[0]).weight,
            lambda: kept[0].new(N),
            lambda: copy.deepcopy(kept[0]),
            lambda: torch.load(io.BytesIO(saved.getvalue()), map_location="cuda"),
            lambda: torch.add(kept[0], 1, out=torch.empty(0, device="cuda")),
            lambda: nn.Linear(N, 1, bias=False).cuda().weight,
            lambda: torch.device("cuda").__enter__() and torch.ones(N),
        ]
        kept, saved = [], io.BytesIO()
        torch.save(host, saved)
        for number, way in enumerate(ways):
            thread = threading.Thread(target=lambda: kept.append(way()))
            thread.start()
            thread.join()
            assert kept[number].is_cuda and kept[number].device == torch.device("cuda", 0), number
            assert torch.cuda.memory_allocated() == 4 * N * len(kept), number
        same = [kept[0].cuda(), kept[0].to("cuda"), kept[0][1:], kept[0].float(), torch.as_tensor(kept[0])]
        back = [kept[0].cpu(), kept[0].to("cpu"), torch.zeros_like(kept[0], device="cpu"), host * 2]
        assert all(it.is_cuda for it in same) and not any(it.is_cuda for it in back)
        assert kept[0].type() == "torch.cuda.FloatTensor" and host.type() == "torch.FloatTensor"
    """)
    assert done.minimum == USUAL + 25 * 20


def test_the_card_is_the_one_that_like_names(folder):
    done = folder.estimate(
        """
        card = torch.cuda.get_device_properties(0)
        print(torch.cuda.is_available(), torch.cuda.device_count(), card.name, card.total_memory >> 20, torch.cuda.get_device_capability())
        square = torch.ones(2048, 2048, device="cuda")
        square @ square
        print(torch.cuda.max_memory_allocated() >> 10, torch.cuda.mem_get_info()[1] >> 20)
    """,
        "--like t4",
    )
    # Two matrices of 16 MiB, and a workspace of 8.125.
    assert done.printed.split("\n")[:2] == ["True 1 Tesla T4 14930 (7, 5)", "41088 14930"]
    assert (done.row["context_mib"], done.row["gpu_name"]) == ("105", "Tesla T4")
    assert "It fits T4" in done.words
    assert "At job.py:7 in <module> it was told the size of T4" in done.words


def test_autocast_has_cudas_rules_and_a_scaled_step_is_taken(folder):
    folder.estimate("""
        layer, inputs = nn.Linear(512, 512).cuda(), torch.ones(512, 512, device="cuda")
        optimizer, scaler = torch.optim.AdamW(layer.parameters()), torch.amp.GradScaler()
        with torch.autocast("cuda"):
            hidden = layer(inputs)
            results = [hidden, hidden.softmax(-1), hidden.exp(), hidden.relu(), torch.einsum("ab,bc", inputs, inputs), torch.ones(2, 2) @ torch.ones(2, 2)]
            assert [it.element_size() for it in results] == [2, 4, 4, 2, 2, 4]
        scaler.scale(hidden.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert layer.weight.grad.is_cuda and optimizer.state[layer.weight]["exp_avg"].is_cuda
    """)


def test_what_works_on_a_gpu_does_not_trip_over_made_up_values(folder):
    folder.estimate("""
        import math
        steps = torch.ones(100, 64, 32, device="cuda")
        packed = nn.utils.rnn.pack_padded_sequence(steps, torch.arange(64) + 1, enforce_sorted=False)
        outputs, lengths = nn.utils.rnn.pad_packed_sequence(nn.GRU(32, 48).cuda()(packed)[0])
        assert outputs.is_cuda and outputs.shape == (64, 64, 48) and lengths.tolist() == list(range(1, 65))
        means = nn.DataParallel(nn.LazyLinear(32).cuda())(steps.cpu())
        assert torch.distributions.Normal(means, means.exp()).rsample().is_cuda
        math.log10(means.square().mean().item())
        torch.jit.script(nn.Linear(8, 8)).save("scripted.pt")
        assert torch.jit.load("scripted.pt", map_location="cuda").weight.is_cuda
        assert torch.compile(nn.Linear(8, 8).cuda())._orig_mod.weight.is_cuda
    """)


def test_one_stream_cannot_use_a_segment_that_another_has_a_tensor_in(folder):
    script = """
        import sys
        side = torch.cuda.Stream()
        torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
        first = torch.empty(50 << 20, dtype=torch.uint8, device="cuda")
        with torch.cuda.stream(%s):
            second = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    """
    assert folder.estimate(script % "side").minimum - folder.estimate(script % "None").minimum == 100


def test_the_allocators_settings_are_followed(folder):
    script = "kept = [torch.empty(11 << 20, dtype=torch.uint8, device='cuda') for _ in range(100)]"
    assert folder.estimate(script).minimum == BARE + 1200
    assert folder.estimate(script, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True").minimum == BARE + 1100


def test_a_model_far_larger_than_the_host_takes_little_of_it(folder):
    done = folder.estimate("""
        import resource
        model = nn.Sequential(*[nn.Linear(1 << 16, 1 << 16, bias=False) for _ in range(64)]).cuda()
        output = model(torch.ones(64, 1 << 16).cuda())
        assert output.isfinite().all() and not output.isnan().any()
        output.sum().backward()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    """)
    assert 2 << 20 < done.minimum < 2.01 * (1 << 20)
    assert int(done.printed) < 1500


def test_workers_of_a_data_loader_are_no_second_user_of_the_gpu(folder):
    done = folder.estimate("""
        torch.ones(1, device="cuda")
        data = torch.utils.data.TensorDataset(torch.rand(8, 1 << 20), torch.arange(8))
        labels = []
        for images, label in torch.utils.data.DataLoader(data, batch_size=4, num_workers=2, pin_memory=True):
            images.cuda()
            labels += label.cuda().tolist()
        assert labels == list(range(8))
    """)
    assert done.minimum == USUAL + 16
