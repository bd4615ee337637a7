function tests = testManual()
    % TESTMANUAL The manual's samples, as they are printed. Octave runs parfor in its own process.

    tests = localfunctions;
end

function openingSumsEveryPart()
    n = 4;
    simulate = @(k) place(single(k * magic(3)));
    for code = {sample('README.md', 'gpuferry', 'matlab'), ...
                sample('docs/matlab.md', 'MATLAB', 'matlab')}
        total = [];
        eval(code{1});
        expectArray(total, single(10 * magic(3)));
    end
end

function inputsAreTakenAsTyped()
    % Octave runs the body of spmd once, here, and leaves a plain variable.
    simulate = @() place([1 5 2]);
    eval(sample('docs/matlab.md', 'Inputs', 'matlab'));
    expectArray(peak, [1 5 2]);
end

function theTutorialRunsFromStartToEnd()
    % Its samples also check their own values.
    install = sample('docs/matlab-tutorial.md', 'Install', 'matlab');
    evalc(strrep(install, '~/gpuferry', getenv('GPUFERRY_TEST_PACKAGE')));
    expectArray(A, magic(3), false);
    eval(sample('docs/matlab-tutorial.md', 'Sweep a parameter', 'matlab'));
    expectArray(result.field, 4.5 * ones(500));
    eval(sample('docs/matlab-tutorial.md', 'Leave nothing behind', 'matlab'));
    expectArray(S, 5050 * ones(500));
    expectError('keeperLost', 'ended', @() gpuferry.list('Space', space));
    eval(sample('docs/matlab-tutorial.md', 'Try a queue', 'matlab'));
    expectArray(seen, 1:5, false);
end

function ticketsAndNamesLeadToTheArray()
    A = place(magic(3));
    for code = {sample('docs/exports.md', 'Exports and totals', 'matlab'), ...
                sample('docs/exports.md', 'Tickets and names', 'matlab')}
        B = [];
        eval(code{1});
        expectArray(B, magic(3));
    end
    gpuferry.release('model');
end

function temporarySpaceEndsWithItsCleanup()
    n = 4;
    simulate = @(k) place(k * magic(3));
    eval(sample('docs/exports.md', 'Temporary spaces', 'matlab'));
    expectArray(total, 10 * magic(3));
    expectError('keeperLost', 'ended', @() gpuferry.list('Space', space));
end

function runningTotalHasEveryAddition()
    n = 4;
    simulate = @(k) place(k * magic(3));
    eval(sample('docs/exports.md', 'Running totals', 'matlab'));
    expectArray(S, 10 * magic(3));
end

function routeOfASmallArrayIsTheHost()
    key = gpuferry.exportArray(place(magic(3)));
    evalc(sample('docs/routes.md', 'Routes', 'matlab'));
    expectArray(B, magic(3));
    expectTree(routes, {'host'});
    gpuferry.release(key);
end

function treesAreReadStackedAndReduced()
    n = 2;
    simulate = @(k) place(k * [2 4]);
    eval(sample('docs/matlab.md', 'Trees', 'matlab'));
    expectTree(first, struct('grad', place([2 4]), 'worst', 1, 'unit', 'm'));
    expectArray(stacked.grad, cat(3, [2 4], [4 8]));
    expectTree(step, struct('grad', place([3 6]), 'worst', 2, 'unit', 'm'));
end

function eachBranchHasItsOwnOperation()
    [n, batchSizes] = deal(2, [3 1]);
    simulate = @(k) place(single([4 8] * k));
    eval(sample('docs/trees.md', 'Trees', 'matlab'));
    expectArray(total.grad, single([5 10]));
    assert(total.worst == 2 && strcmp(total.unit, 'nats'));
end

function branchesAndPartsAreWhatTheCommentSays()
    eval(sample('docs/trees.md', 'Reading a branch or a box', 'matlab'));
    A = magic(6);
    expectArray(rows, A(3:5, :), false);
    gpuferry.release(key);
end

function everyRankStepsByTheMean()
    % Octave runs the body of spmd in this process, so each rank is a job.
    given = 'spmdIndex = %d; spmdSize = 2; rounds = 3; x = place([8 16]);';
    code = ['step = @(x) place(toHost(x) * (2 * spmdIndex - 1) / 4);' ...
            sample('docs/groups.md', 'Groups', 'matlab') 'expectArray(x, [1 2]);'];
    other = Process({sprintf(given, 2), code});
    eval([sprintf(given, 1) code]);
    expectSuccess(other);
end

function threeRanksSolveTheSystem()
    given = 'spmdIndex = %d; spmdSize = 3;';
    code = strrep(sample('docs/matlab.md', 'Groups', 'matlab'), 'x{1}', 'x'); % no Composite
    code = [code 'assert(norm(solution - A \ b) < 1e-9);'];
    others = {Process({sprintf(given, 2), code}), Process({sprintf(given, 3), code})};
    eval([sprintf(given, 1) code]);
    cellfun(@expectSuccess, others);
end

function takerGetsMoreFramesThanTheQueueHolds()
    parts = regexp(sample('docs/queues.md', 'Queues', 'matlab'), '\n\n', 'split');
    eval(parts{1});
    producer = Process({['q = ''' q '''; n = 20; acquire = @(k) place(k * magic(3));'], parts{2}});
    picture = 0;
    eval(parts{3});
    expectSuccess(producer);
    expectArray(picture, 210 * magic(3));
    gpuferry.release(q);
end

function pipelineCarriesEveryFrameThroughBothStages()
    % Octave wants a script's functions first. A job stands in for each call of parfeval.
    code = sample('docs/matlab.md', 'Queues', 'matlab');
    split = regexp(code, '^function', 'once', 'lineanchors');
    callText = @(stage, queues) sprintf('%s(''%s'');', func2str(stage), strjoin(queues, ''', '''));
    parfeval = @(stage, outputs, varargin) Process({code(split:end), callText(stage, varargin)});
    eval(code(1:split - 1));
    cellfun(@expectSuccess, stages);
    expectArray(total, 420 * ones(512), false);
end

function namedExportOutlivesItsProcess()
    code = sample('docs/troubleshooting.md', 'Keeping data on the GPU after exit', 'matlab');
    lines = regexp(code, '\n', 'split');
    expectSuccess(Process({'weights = place(magic(600));', lines{1}}));
    eval(strjoin(lines(2:end), newline));
    expectArray(weights, magic(600));
end

function listingsHaveThePrintedColumns()
    gpuferry.exportArray(place(ones(2, 'single')), 'Name', 'model');
    gpuferry.accumulate(gpuferry.newTotal('sum', 'Name', 'gradient'), place(ones(2, 'single')));
    setenv('PATH', [fullfile(getenv('GPUFERRY_TEST_PACKAGE'), 'bin') pathsep getenv('PATH')]);
    cells = @(line) regexp(strtrim(line), ' {2,}', 'split');
    for transcript = {sample('docs/matlab.md', 'Memory', ''), ...
                      sample('docs/command.md', 'The command and settings', '')}
        shown = regexp(transcript{1}, '\n', 'split');
        [prompt, command] = strtok(shown{1});
        if strcmp(prompt, '$')
            [~, printed] = system(command);
        else
            printed = evalc(command);
        end
        printed = regexp(printed, '\n', 'split');
        assert(isequal(cells(printed{1}), cells(shown{2})), 'the heading is %s', printed{1});
        assert(numel(cells(printed{2})) == numel(cells(shown{3})), 'a row is %s', printed{2});
    end
    gpuferry.clear;
end
