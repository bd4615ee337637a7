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

function treesAreReducedBranchByBranch()
    n = 2;
    simulate = @(k) place(3 * k);
    eval(sample('docs/matlab.md', 'Trees', 'matlab'));
    expectTree(step, struct('grad', {{place(5), place(5)}}, 'worst', 2, 'unit', 'm'));
end

function branchesAndPartsAreWhatTheCommentSays()
    eval(sample('docs/matlab.md', 'Branches and parts', 'matlab'));
    A = magic(6);
    expectArray(rows, A(3:5, :), false);
    gpuferry.release(key);
end

function tilesAreBlendedWhereTheyOverlap()
    eval(sample('docs/matlab.md', 'Tiles', 'matlab'));
    expectArray(picture, [ones(128, 96), 2 * ones(128, 32), 3 * ones(128, 96)], false);
end

function eachBranchHasItsOwnOperation()
    [n, batchSizes] = deal(2, [3 1]);
    simulate = @(k) place(single([4 8] * k));
    eval(sample('docs/trees.md', 'Trees', 'matlab'));
    expectArray(total.grad, single([5 10]));
    assert(total.worst == 2 && strcmp(total.unit, 'nats'));
end

function slicesAreTheFramesThatTheCommentSays()
    values = reshape(1:60000, 2, 3, 10000);
    frames = place(values);
    eval(sample('docs/matlab.md', 'Slices', 'matlab'));
    expectArray(part, values(:, :, 9901:10000));
    gpuferry.release(key);
end

function runningTotalHasEveryAddition()
    n = 4;
    simulate = @(k) place(k * magic(3));
    eval(sample('docs/matlab.md', 'Running totals', 'matlab'));
    expectArray(S, 10 * magic(3));
end

function leaderAndWorkersIterate()
    % The sample has two columns. Its arrays stay on the host, where they have arithmetic.
    columns = char(regexp(sample('docs/matlab.md', 'Iteration', 'matlab'), '\n', 'split'));
    gap = strfind(columns(1, :), '% each of');
    [n, rounds, x, t] = deal(2, 3, [8 16], gpuferry.newTotal('sum'));
    given = sprintf('t = ''%s''; rounds = 3; ticket = []; step = @(x) x / 4;', t);
    worker = [{given}; cellstr(columns(:, gap:end))];
    workers = {Process(worker), Process(worker)};
    eval(strjoin(cellstr(columns(:, 1:gap - 1))', newline));
    cellfun(@expectSuccess, workers);
    expectArray(x, [1 2], false);
    gpuferry.release({t, 'x'});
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
