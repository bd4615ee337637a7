function tests = testGroups(varargin)
    % TESTGROUPS Every call of a Group. A function that takes a group is what each rank runs.

    tests = testsOrBody(localfunctions, varargin{:});
end

function everyCallIsRightAmongThreeProcesses()
    onRanks(3, 'testGroups', 'everyCall');
end

function everyCall(g)
    assert(strcmp(g.Name, 'g') && g.Size == 3);
    folds(g);
    foldsOfTrees(g);
    broadcastsAndScatters(g);
    gathers(g);
    messages(g);
    resultsAreOfTheCallersKind(g);
    badArgumentsFailOnAllRanks(g);
    roundsAreNeverStaleInFlatMemory(g);
end

function folds(g)
    k = g.Index;
    A = place(k * magic(4));
    expectArray(allReduce(g, A), 6 * magic(4));
    expectArray(allReduce(g, A, @max), 3 * magic(4));
    expectArray(g.allReduce(A, 'Mean', 'Timeout', 60), 2 * magic(4));
    expectArray(allReduce(g, A, 'Weight', 4 - k), 10 * magic(4));
    expectArray(allReduce(g, place(int8(50 * [1 -1]))), int8([127 -128]));
    expectArray(allReduce(g, place(int8(100)), 'sum', 'Type', 'int32'), int32(300));
    expectArray(allReduce(g, place(k > 1)), 2);
    values = {[1 2], [1i 2], [1 2]};
    expectArray(allReduce(g, place(values{k})), [2 + 1i, 6]);
    expectArray(allReduce(g, place(k * ones(700))), 6 * ones(700));
    expectOnRoot(g, 1, reduce(g, A), 6 * magic(4));
    expectOnRoot(g, 2, reduce(g, A, 'min', 2), magic(4));
    expectOnRoot(g, 3, reduce(g, A, 'Root', 3), 6 * magic(4));
end

function expectOnRoot(g, root, actual, expected)
    if g.Index == root
        expectArray(actual, expected);
    else
        expectTree(actual, []);
    end
end

function foldsOfTrees(g)
    k = g.Index;
    own = struct('grad', {{place(k * [1 2]), place(single(k))}}, 'worst', k, 'unit', 'm');
    step = allReduce(g, own, struct('grad', 'mean', 'worst', @max), 'Weight', 1);
    expectTree(step, struct('grad', {{place([2 4]), place(single(2))}}, 'worst', 3, 'unit', 'm'));
    expectTree(allReduce(g, containers.Map({'a b'}, {place(k)}, 'UniformValues', false)), ...
               containers.Map({'a b'}, {place(6)}, 'UniformValues', false));
end

function broadcastsAndScatters(g)
    model = struct('w', place(magic(3)), 'name', 'net', 'mask', sparse([0 2; 1 0]));
    shares = {place([1 2]), model, {'three', place(3)}};
    if g.Index == 2
        [forOthers, byName, items] = deal({model, 2}, {model, 'Root', 2}, {shares, 'Root', 2});
    else
        [forOthers, byName, items] = deal({[], 2}, {'Root', 2}, {'root', 2});
    end
    expectTree(broadcast(g, forOthers{:}), model);
    expectTree(broadcast(g, byName{:}), model);
    expectTree(scatter(g, items{:}), shares{g.Index});
    expectTree(scatter(g, shares), shares{g.Index});
    expectTree(broadcast(g, 'Root', 'Root', 3), 'Root');
    if g.Index == 1
        expectTree(broadcast(g, 'hello'), 'hello');
    else
        expectTree(broadcast(g), 'hello');
    end
end

function gathers(g)
    k = g.Index;
    values = {place(magic(3)), 'two', struct('n', place(int16(3)))};
    expectTree(allGather(g, values{k}), values);
    expectArray(allGather(g, place(k * ones(k, 2)), 1), [1 2 2 3 3 3]' * [1 1]);
    expectArray(allGather(g, place(k), 'Dim', 3), cat(3, 1, 2, 3));
    expectTree(allGather(g, struct('x', place(k)), 2), struct('x', place(1:3)));
    expectOnRoot(g, 2, gather(g, place(k), 2, 2), 1:3);
    onRoot = {{1, 2, 3}, [], []};
    expectTree(gather(g, k), onRoot{k});
end

function messages(g)
    k = g.Index;
    if k == 1
        send(g, place(1), [2 3]);
        send(g, struct('n', place(2)), [2 3]);
        send(g, 'urgent', [2 3], intmax('int64'));
        [first, source] = receive(g, 'any', -5);
        [second, other] = receive(g, 'Tag', -5);
        assert(isequal([first second], 10 * [source other]) && source + other == 5);
    else
        expectError('timeout', 'for rank 1', ...
                    @() receive(g, 1, intmax('int64') - 1, 'Timeout', 0.06));
        expectTree(receive(g, 1, intmax('int64')), 'urgent');
        expectArray(receive(g), 1);
        expectTree(receive(g, 1), struct('n', place(2)));
        send(g, 10 * k, 1, 'Tag', -5);
    end
    barrier(g);
    [next, previous] = deal({2, 3, []}, {[], 1, 2});
    [halo, source] = exchange(g, place(k * ones(600)), next{k}, previous{k});
    expectTree(source, previous{k});
    if k == 1
        expectTree(halo, []);
    else
        expectArray(halo, (k - 1) * ones(600));
    end
end

function resultsAreOfTheCallersKind(g)
    % Rank 1 has only host arrays, rank 2 has its fields in another order, and rank 3 has no others.
    own = {struct('a', 1, 'b', 1), struct('b', place(1), 'a', 1), ...
           struct('a', place(1), 'b', place(1))};
    own = own{g.Index};
    total = allReduce(g, own);
    expectArray(total.a, 3, isa(own.a, 'gpuArray'));
    expectArray(total.b, 3, isa(own.b, 'gpuArray'));
    expectArray(allReduce(g, own.a), 3, isa(own.a, 'gpuArray'));
    expectArray(broadcast(g, own.a), 1, isa(own.a, 'gpuArray'));
    expectArray(allReduce(g, own.a, 'Location', 'host'), 3, false);
    expectArray(allReduce(g, 1, 'Location', location()), 3);
end

function badArgumentsFailOnAllRanks(g)
    bad = {{}, 'too few'
           {1, 'total'}, 'the operation must be'
           {struct('f', @sin)}, 'at .f: function_handle data'
           {1, 'Weight', 'x'}, '''Weight'' must be'
           {1, 'Wieght', 1}, 'an option''s name must be'
           {1, 'sum', 2}, 'too many'};
    for k = 1:size(bad, 1)
        inputs = {1};
        if g.Index == 2
            inputs = bad{k, 1};
        elseif k == 1
            pause(0.12); % so that rank 2 has to wait with its error
        end
        expectError('invalidArgument', ['gpuferry.Group.allReduce: rank 2: ' bad{k, 2}], ...
                    @() allReduce(g, inputs{:}));
    end
    expectError('invalidArgument', 'rank 1: the root must be an index from 1 to 3', ...
                @() broadcast(g, 1, g.Index - 1));
    expectError('invalidArgument', 'rank 1: it is the root, and gave no value', @() broadcast(g));
    expectError('invalidArgument', 'a cell array of 3 values', @() scatter(g, 1:3));
    expectError('mismatch', 'rank 2', @() allReduce(g, ones(g.Index)));
    calls = {@() allReduce(g, 1), @() allGather(g, 1), @() barrier(g)};
    expectError('mismatch', 'rank 2 called allGather, but rank 1 called allReduce', calls{g.Index});

    % A message's bad argument is its caller's alone.
    if g.Index == 3
        expectError('invalidArgument', 'send: the destination must be', @() send(g, 1, [1 4]));
        expectError('invalidArgument', 'or [] at an edge', @() exchange(g, 1, 0, []));
        expectError('invalidArgument', 'the tag must be', @() receive(g, 1, 0.5));
    end
    expectArray(allReduce(g, place(1)), 3);
    expectError('timeout', '', @() receive(g, 'Timeout', 0));
end

function roundsAreNeverStaleInFlatMemory(g)
    for k = 1:100
        expectArray(allReduce(g, place(k * g.Index * ones(40))), 6 * k * ones(40));
        if k == 30
            before = footprint();
        end
    end
    expectFlat(before);
end

function aRankInCJoinsWithItsOwnOrderAndCounting()
    program = fullfile(fileparts(which('onRanks')), 'foreign_rank');
    other = Process({sprintf('exit(system(''"%s" mixed''));', program)});
    g = gpuferry.Group('mixed', 1, 2, 'Timeout', 60);
    expected = [111 212 313; 421 522 623];
    expectArray(allReduce(g, place([100 200 300; 400 500 600])), expected);
    [echoed, source] = receive(g, 'any', 7);
    expectArray(echoed, expected, false);
    assert(source == 2);
    expectError('invalidArgument', 'rank 1: the operation must be', @() allReduce(g, 1, 'total'));
    expectSuccess(other);
end

function aResultIsKeptUntilTheNextCallOrTheEnd()
    skipUnless(hasStandIn(), 'only the stand-in counts its gpuArrays');
    g = gpuferry.Group('g', 1, 1);
    A = gpuArray(magic(4));
    before = mxgpu('arrayCount');
    for next = {@() barrier(g), @() send(g, 1, []), @() delete(g)}
        [~] = allReduce(g, struct('a', A, 'b', {{A}}));
        expectError('invalidArgument', 'the operation', @() allReduce(g, A, 'total'));
        assert(mxgpu('arrayCount') == before + 2);
        next{1}();
        assert(mxgpu('arrayCount') == before);
    end
end

function aCallbackInMidCallRepeatsNothing()
    skipUnless(hasStandIn(), 'only the stand-in can run code in mid-call');
    g = gpuferry.Group('g', 1, 1);
    A = gpuArray(magic(4));
    for hook = {'mxGPUCreateFromMxArray', 'mxGPUCreateGPUArray'}
        mxgpu('before', hook{1}, 'gpuferry.lastRoutes;');
        expectTree(allGather(g, {A, A}), {{A, A}});
        mxgpu('before', hook{1}, 'gpuferry.lastRoutes;');
        expectArray(exchange(g, A, 1, 1), magic(4));
        expectError('timeout', '', @() receive(g, 'Timeout', 0));
    end

    % A result that finds no room leaves its message.
    send(g, A, 1);
    mxgpu('before', 'mxGPUCreateGPUArray', 'error(''parallel:gpu:array:OOM'', ''no room'');');
    expectError('outOfMemory', 'no room', @() receive(g));
    expectArray(receive(g, 'Timeout', 0), magic(4));
end

function everyMethodHasAnExampleThatRunsAndASignature()
    source = packageFile('Group.m');
    helps = regexp(source, '\n {12}% ([A-Z]+) .*?Example:(.*?)\n\n', 'tokens');
    helps = vertcat(helps{:});
    names = regexp(source, '(?<=\n        function )[^\n]*?(\w+)\(g\>', 'tokens');
    names = [names{:}];
    assert(numel(names) == 12 && isequal(upper(names), helps(:, 1)'));
    signatures = packageFile('../functionSignatures.json');
    for k = 1:numel(names)
        expectText(helps{k, 2}, [names{k} '(g']);
        evalc([regexprep(helps{k, 2}, '\n\s*%', '\n') newline 'clear g']);
        if ~strcmp(names{k}, 'delete')
            expectText(signatures, ['"gpuferry.Group.' names{k} '"']);
        end
    end
end
